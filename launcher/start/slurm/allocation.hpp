// Inside an allocation, rankrun starts srun and stands between it and the user's signals. Given SIGTERM or a
// Ctrl-C, srun would kill its tasks outright; the launchers are signalled through scancel instead, and stop
// their ranks with the usual grace.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

int run_in_allocation(const JobSpec& spec, const Context& context, const os::Environment& inherited);

}  // namespace rankrun::launcher
