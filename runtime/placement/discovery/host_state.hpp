// What a Host keeps, for the health checks to use too.
#pragma once

#include <rankrun/placement/host.hpp>

#include "discovery/hwloc_topology.hpp"
#include "nvml/driver.hpp"

namespace rankrun::placement {

struct Host::State {
    explicit State(const Discovery& discovery);

    /// Asks the driver about one GPU, and fills in its entry in `machine`.
    void read_gpu(int index);

    Discovery wanted;
    Topology topology;
    Topology with_caches;  ///< loaded when it is first asked for
    CpuMap map;
    Machine machine;
    std::unique_ptr<nvml::Driver> driver;  ///< null if there is none
};

}  // namespace rankrun::placement
