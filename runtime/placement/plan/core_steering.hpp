// The options that override the automatic assignment of cores: explicit CPU lists, and binding to a whole
// NUMA node or socket.
#pragma once

#include "plan/core_assignment.hpp"

namespace rankrun::placement {

/// Returns the lots of `ranks` ranks from Request::cpu_lists. Throws PlacementError if a rank has no list, or
/// its list has a CPU that is not allowed.
std::vector<CoreLot> listed_lots(const Machine& machine, const Request& request, int ranks);

/// Widens a lot to its whole NUMA node or socket, if Request::width asks for that. CoreLot::cores does not
/// grow.
CoreLot widened(const Machine& machine, const Request& request, const CoreLot& lot, const IdSet& near);

}  // namespace rankrun::placement
