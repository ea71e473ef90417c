// Lets several rankruns share an allocation. A step of rankrun's takes its nodes whole, so that its ranks can
// have the best cores and spare GPUs, and Slurm would therefore make a second step wait although most slots
// are free. Instead, each rankrun claims the slots that it fills. A later one takes the nodes with the most
// free slots, overlaps the steps there, and waits only if too few slots are free.
//
// A slot is a GPU. In a job without GPUs it is a task, or a CPU if the job did not ask for tasks.
#pragma once

#include "ranks/claim_board.hpp"
#include "start/slurm/srun_command.hpp"

namespace rankrun::launcher {

/// Waits until enough slots are free, moves `request` to them, and claims them for the step named `step`.
void claim_slots(StepRequest& request, const std::string& step, const ClaimBoard& board,
                 const HubOptions& job, const PlacementOptions& placement, const StartOptions& start,
                 const os::Environment& environment);

}  // namespace rankrun::launcher
