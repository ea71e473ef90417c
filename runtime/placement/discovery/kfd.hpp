// Discovers AMD GPUs from the kernel's compute driver (KFD) in sysfs. ROCm need not be installed.
#pragma once

#include <rankrun/placement/host.hpp>

#include "discovery/hwloc_topology.hpp"

namespace rankrun::placement {

/// Adds the AMD GPUs to `machine`, or leaves it unchanged if there are none.
void find_amd_gpus(const Discovery& wanted, const CpuMap& map, Machine& machine);

}  // namespace rankrun::placement
