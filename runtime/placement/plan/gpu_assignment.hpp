// Assigns the usable GPUs to ranks.
#pragma once

#include "plan/usable_gpus.hpp"

namespace rankrun::placement {

/// For each rank, its GPUs as indices into UsableGpus::list.
using GpuAssignment = std::vector<std::vector<int>>;

/// Assigns GPUs to `ranks` ranks. Throws PlacementError if there are too few GPUs for even one rank, or if
/// ranks would have to share a GPU only because others are unhealthy.
GpuAssignment assign_gpus(const Machine& machine, const Request& request, const UsableGpus& usable,
                          int ranks);

/// Replaces the unhealthy GPUs of one rank with healthy ones. Throws as assign_gpus() does.
void replace_unhealthy(const Machine& machine, const UsableGpus& usable, GpuAssignment& assignment, int rank);

}  // namespace rankrun::placement
