// AMD's GPUs, as the kernel's compute driver lists them in sysfs. ROCm need not be installed.
#pragma once

#include <rankrun/placement/host.hpp>

#include "discovery/hwloc_topology.hpp"

namespace rankrun::placement {

/// Leaves `machine` as it is if there are none.
void find_amd_gpus(const Discovery& wanted, const CpuMap& map, Machine& machine);

}  // namespace rankrun::placement
