// The private state of a Host, which the health checks use too.
#pragma once

#include <rankrun/placement/host.hpp>

#include "discovery/hwloc_topology.hpp"
#include "nvml/driver.hpp"

namespace rankrun::placement {

struct Host::State {
    explicit State(const Discovery& discovery);

    Discovery wanted;
    Topology topology;
    Topology with_caches;  ///< loaded by the first Host::hwloc_topology()
    CpuMap map;
    Machine machine;
    std::unique_ptr<nvml::Driver> driver;  ///< null if there is no NVIDIA driver
    IdSet awaiting_reset;                  ///< the GPUs that a HealthMonitor keeps closed
};

}  // namespace rankrun::placement
