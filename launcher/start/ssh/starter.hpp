// Starts a job's launchers by ssh, and stands in for them as srun does. It runs no rank itself: if this host
// is listed, its relay is started directly.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// What reaches a host, unless the job names another command.
std::vector<std::string> usual_ssh();

/// Returns the code to exit with.
int run_over_ssh(const JobSpec& spec, const Context& context, const os::Environment& inherited);

}  // namespace rankrun::launcher
