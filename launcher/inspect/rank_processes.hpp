// Finds a rank's process tree, and measures its use of CPU and memory.
#pragma once

#include <set>
#include <string_view>

#include "job/queries.hpp"
#include "ranks/gpu_report.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {

/// A process and its descendants, with parents before their children. Empty if the process does not exist.
using ProcessTree = std::vector<Process>;

/// A rank that is to be inspected.
struct RankProcesses {
    RankView view;     ///< what is known without inspecting it
    ProcessTree tree;  ///< empty if it does not run
    ProcId owner;      ///< this and the sizes are as in RankLook
    int size = 0, local_size = 0;
    std::set<int> gpus;  ///< those that it was given; empty if unknown
    std::string fence;   ///< the fence that it waits in, if its launcher knows of one
};

ProcessTree process_tree_of(pid_t root);
std::int64_t memory_of(const ProcessTree& tree);

/// Returns the process that does the real work, skipping wrapper scripts and profilers. `tree` must not be
/// empty.
const Process& worker_of(const ProcessTree& tree);
bool runs_python(pid_t pid);
/// Returns the GPU on which a rank computes, or null.
const GpuReport* gpu_of(const RankProcesses& rank, const GpuReports& gpus);

/// Returns "running", "sleeping", "disk wait", "stopped", "traced" or "ended".
std::string state_name(const Process& process);

/// Returns the ranks' views, with their state and their use of CPU, memory and GPUs. It blocks for a fifth of
/// a second.
std::vector<RankView> measure(const std::vector<RankProcesses>& ranks, const GpuReports& gpus);

}  // namespace rankrun::launcher
