// --dry-run inside an allocation. rankrun starts the job's launchers in a short step. They meet and plan as
// they would in a real run, but start no rank.
#pragma once

#include <rankrun/bootstrap.hpp>

#include "job/role.hpp"
#include "start/slurm/srun_command.hpp"

namespace rankrun::launcher {

// Runs the planning step, and returns the text for stdout. Unless JSON was requested, that text is only the
// srun command, so that scripts can run it, and the table of ranks goes to stderr.
std::string dry_run_in_allocation(const JobSpec& spec, const StepRequest& request,
                                  const os::Environment& inherited);
/// Runs in each launcher of the planning step, and returns the text for stdout. Launcher 0 returns the whole
/// plan, encoded for dry_run_in_allocation(), and the others return "".
std::string plan_as_launcher_of_step(const JobSpec& spec, const Role& role, const bootstrap::Options& backend,
                                     const os::Environment& inherited);

}  // namespace rankrun::launcher
