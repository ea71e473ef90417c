// Inside an allocation, rankrun starts srun and stands between it and the user's signals. Given SIGTERM or a
// Ctrl-C, srun would kill its tasks outright; the launchers are signalled through scancel instead, and stop
// their ranks with the usual grace.
#pragma once

#include "context/context.hpp"

namespace rankrun::launcher {

int run_in_allocation(const Options& options, const Context& context, const os::Environment& inherited);

}  // namespace rankrun::launcher
