// The agent, which is the launcher's second process. It starts and watches this launcher's ranks, sends
// events about them to the hub, and executes the hub's orders.
#pragma once

#include "agent/setup.hpp"
#include "ranks/front.hpp"

namespace rankrun::launcher {

/// Runs the job to its end, and exits.
[[noreturn]] void run_agent(Setup& setup, Lifeline& front);

}  // namespace rankrun::launcher
