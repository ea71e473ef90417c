// Dealing the usable GPUs to ranks.
#pragma once

#include "plan/usable_gpus.hpp"

namespace rankrun::placement {

/// For each rank, places in UsableGpus::list.
using GpuAssignment = std::vector<std::vector<int>>;

/// Throws PlacementError if not even one rank can be served, or if only unhealthy GPUs make ranks share one.
GpuAssignment assign_gpus(const Machine& machine, const Request& request, const UsableGpus& usable,
                          int ranks);

/// Swaps the unhealthy GPUs of one rank for others. Throws as assign_gpus() does.
void replace_unhealthy(const Machine& machine, const UsableGpus& usable, GpuAssignment& deal, int rank);

}  // namespace rankrun::placement
