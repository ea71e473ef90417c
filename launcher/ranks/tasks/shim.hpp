// When srun starts rankrun once for each rank, the tasks of a node share one agent, and so one PMIx server.
// Each task stays as a shim, which forks its own rank when the agent says so. The rank therefore keeps what
// Slurm gave the task: its cgroup, CPUs, devices, stdin and accounting. Its output goes through the agent to
// the task's stdout and stderr.
//
//     slurmstepd -> task 0: front -> shim -> rank 0
//                |              `-> the launcher's front -> agent
//                `> task 1: front -> shim -> rank 1
//
// Like a launcher, a task is a front and its child, so that either can clean up after the other, and so that
// it can tell whether Slurm's signals have reached the rank too.
#pragma once

#include "ranks/front.hpp"
#include "ranks/tasks/messages.hpp"

namespace rankrun::launcher {

struct ShimSetup {
    int task = 0;
    const HubOptions& job;
    const PlacementOptions& placement;
    const Role& role;
    const os::Environment& environment;
    std::optional<int> stdin_rank;
    bool independent = false;            ///< see FailureRules::independent
    bool leaves_grace_to_slurm = false;  ///< see FailureRules::leaves_grace_to_slurm
    std::vector<int> kept_descriptors;   ///< those that stay open in the rank, ascending
    TaskSockets sockets;
};

/// Serves the agent until it says which code to exit with.
[[noreturn]] void run_shim(ShimSetup& setup, Lifeline& front);

}  // namespace rankrun::launcher
