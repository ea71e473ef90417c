// How launchers meet under torchrun's command line, where each may run the same line and know no number of
// its own.
//
//     caller -> endpoint    Caller: the job that it means, and its --node-rank if it has one
//     endpoint -> caller    Roll: its number and node 0's invitation, once enough have called; or why not
//
// The launcher at the endpoint is node 0. It listens only until then, so that rank 0 can have the port.
#pragma once

#include "start/launcher.hpp"

namespace rankrun::launcher {

/// Fills in which launcher of how many this is. Call it before the signals are taken over.
Gathering call_the_roll(const JobSpec& spec, Context& context, const os::Environment& environment);

}  // namespace rankrun::launcher
