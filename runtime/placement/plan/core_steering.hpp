// What a request can put in place of the cores that were dealt.
#pragma once

#include "plan/core_assignment.hpp"

namespace rankrun::placement {

/// The lots of Request::cpu_lists, for so many ranks. Throws PlacementError if a rank has no list, or one
/// with a CPU that is not allowed.
std::vector<CoreLot> listed_lots(const Machine& machine, const Request& request, int ranks);

/// A lot with all of its NUMA node or socket, if the request asks for that. It keeps its number of cores.
CoreLot widened(const Machine& machine, const Request& request, const CoreLot& lot, const IdSet& near);

}  // namespace rankrun::placement
