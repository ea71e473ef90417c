// Events and orders in a line each, for -vv. Ranks' data and the rendezvous' secrets are left out.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

std::string trace_text(const Event& event);
std::string trace_text(const Order& order);

}  // namespace rankrun::launcher
