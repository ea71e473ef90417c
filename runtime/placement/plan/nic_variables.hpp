// Chooses the variables that bind a rank to its NICs.
#pragma once

#include <rankrun/placement/plan.hpp>

namespace rankrun::placement {

/// Returns the variables for `rank.nics`. There may be none, if no library has a name for those NICs.
Variables nic_variables(const RankPlan& rank);

/// Returns a warning if the rank cannot be bound to a NIC, and otherwise an empty string.
std::string on_unbound_network(const RankPlan& rank);

}  // namespace rankrun::placement
