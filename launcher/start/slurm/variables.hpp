// Slurm's variables for forked ranks. srun set them for the launchers; programs expect them to describe the
// ranks.
#pragma once

#include "job/layout.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Carries the job's name past rankrun's own srun, which gives its tasks the step's.
constexpr const char* kJobNameVariable = "RANKRUN_SLURM_JOB_NAME";

/// Inside a Slurm job, rewrites those that all of the seat's ranks share. `cpus` is what Slurm was asked to
/// give each, or 0.
void describe_ranks_to_slurm_programs(os::Environment& environment, const Layout& layout, const Seat& seat,
                                      int cpus);

}  // namespace rankrun::launcher
