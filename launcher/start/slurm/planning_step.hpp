// A dry run in an allocation starts the job's launchers, which meet and plan as they would, and start no
// rank.
#pragma once

#include <rankrun/bootstrap.hpp>

#include "job/role.hpp"
#include "start/slurm/srun_command.hpp"

namespace rankrun::launcher {

// Both give the text for stdout.

/// As text that is the srun command alone, which scripts run; the table goes to stderr.
std::string dry_run_in_allocation(const JobSpec& spec, const StepRequest& request,
                                  const os::Environment& inherited);
/// Launcher 0 gives the whole plan, in a form for the above to read.
std::string plan_as_launcher_of_step(const JobSpec& spec, const Role& role, const bootstrap::Options& backend,
                                     const os::Environment& inherited);

}  // namespace rankrun::launcher
