// A rank's process with its descendants, and what they use.
#pragma once

#include <string_view>

#include "job/queries.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {

/// Parents come before their children. Empty if there is no such process.
using ProcessTree = std::vector<Process>;

ProcessTree process_tree_of(pid_t root);
std::int64_t memory_of(const ProcessTree& tree);

/// The member that does the work, behind wrapper scripts and profilers. The family must not be empty.
const Process& worker_of(const ProcessTree& tree);
bool runs_python(pid_t pid);

/// "running", "sleeping", "disk wait", "stopped", "traced" or "ended".
std::string state_name(const Process& process);
/// The kernel's function in which it sleeps; empty if it does not, or that is hidden.
std::string sleeps_in(pid_t pid);

/// Fills in the state, CPU and memory of those that have a pid, and returns their families, in the same
/// order. It takes a fifth of a second.
std::vector<ProcessTree> measure(std::vector<RankView>& ranks);

}  // namespace rankrun::launcher
