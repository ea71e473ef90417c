// How launchers meet under torchrun's command line or a range of nodes, where each may run the same line and
// know no number of its own.
//
//     caller -> endpoint    Caller: the job that it means, and its --node-rank if it has one
//     endpoint -> caller    Roll: its number and the hub's invitation, once enough have called; or why not
//
// The launcher at the endpoint is node 0. For a fixed number it listens only until then, so that rank 0 can
// have the port. With a range, its hub goes on giving latecomers the invitation, and no number.
#pragma once

#include "start/launcher.hpp"

namespace rankrun::launcher {

/// Fills in which launcher of how many this is. Call it before the signals are taken over.
Gathering call_the_roll(const JobSpec& spec, Context& context, const os::Environment& environment);

}  // namespace rankrun::launcher
