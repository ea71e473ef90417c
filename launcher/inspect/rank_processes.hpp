// Finds a rank's process tree, and measures its use of CPU and memory.
#pragma once

#include <string_view>

#include "job/queries.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {

/// A process and its descendants, with parents before their children. Empty if the process does not exist.
using ProcessTree = std::vector<Process>;

ProcessTree process_tree_of(pid_t root);
std::int64_t memory_of(const ProcessTree& tree);

/// Returns the process that does the real work, skipping wrapper scripts and profilers. `tree` must not be
/// empty.
const Process& worker_of(const ProcessTree& tree);
bool runs_python(pid_t pid);

/// Returns "running", "sleeping", "disk wait", "stopped", "traced" or "ended".
std::string state_name(const Process& process);
/// Returns the kernel function in which a process sleeps, or "" if it is not sleeping or that is hidden.
std::string sleeps_in(pid_t pid);

/// Fills in the state, CPU use and memory of each rank that has a pid. Returns the ranks' process trees, in
/// the same order. It blocks for a fifth of a second.
std::vector<ProcessTree> measure(std::vector<RankView>& ranks);

}  // namespace rankrun::launcher
