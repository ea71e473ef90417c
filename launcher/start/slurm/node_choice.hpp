// Chooses the nodes of an allocation that get a launcher.
#pragma once

#include "job/options.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// The chosen nodes of one part of the job, in Slurm's order.
struct StepPart {
    std::size_t part = 0;
    std::vector<HeldNode> nodes;
    /// Whether srun must use exactly these nodes. If not, only their count matters, and Slurm can pick nodes
    /// that no other step is using.
    bool named = false;
};

/// Honours -N, --total and the srun options that select nodes. Where those leave a choice, prefers the nodes
/// with the most GPUs and tasks. Throws Error if the allocation cannot satisfy the options.
std::vector<StepPart> choose_nodes(const SlurmJob& job, const HubOptions& options, const StartOptions& start,
                                   const os::Environment& environment);

}  // namespace rankrun::launcher
