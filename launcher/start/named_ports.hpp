// Reconciles --port-range with the ports that the user has named.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// Keeps rankrun from picking those ports for something else. Throws Error if the launchers are to meet at a
/// port outside the range.
void settle_named_ports(JobSpec& spec, const Context& context, const os::Environment& environment);

}  // namespace rankrun::launcher
