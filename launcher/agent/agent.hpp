// The launcher's second process. It starts and watches this launcher's ranks, tells the hub what happens to
// them, and does as the hub says.
#pragma once

#include "agent/setup.hpp"
#include "ranks/front.hpp"

namespace rankrun::launcher {

/// Runs the job to its end, and exits.
[[noreturn]] void run_agent(Setup& setup, Lifeline& front);

}  // namespace rankrun::launcher
