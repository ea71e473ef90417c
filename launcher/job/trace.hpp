// Formats each event and order as one line, for -vv. The ranks' data and the secrets among the attempt's
// endpoints are left out.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

std::string trace_text(const Event& event);
std::string trace_text(const Order& order);

}  // namespace rankrun::launcher
