// Which nodes of an allocation get a launcher.
#pragma once

#include "job/options.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// The chosen nodes of one part of the job, in Slurm's order.
struct StepPart {
    std::size_t part = 0;
    std::vector<HeldNode> nodes;
    bool named = false;  ///< else any so many will do, and Slurm can pick those that no other step is using
};

/// Honours -N, --total and the options of srun that choose nodes. Where those leave a choice, the nodes with
/// the most GPUs and tasks are taken. Throws Error if the allocation cannot meet them.
std::vector<StepPart> choose_nodes(const SlurmJob& job, const HubOptions& options, const StartOptions& start,
                                   const os::Environment& environment);

}  // namespace rankrun::launcher
