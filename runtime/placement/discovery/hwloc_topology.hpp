// Owns an hwloc topology and reads its CPUs and NUMA nodes, for both the live machine and an XML file.
#pragma once

#include <rankrun/placement/machine.hpp>

#include <hwloc.h>

#include <memory>

namespace rankrun::placement {

struct TopologyDeleter {
    void operator()(hwloc_topology_t topology) const { hwloc_topology_destroy(topology); }
};
using Topology = std::unique_ptr<hwloc_topology, TopologyDeleter>;

/// Returns an initialized topology that is not loaded yet.
Topology new_topology();

IdSet to_id_set(hwloc_const_bitmap_t bitmap);

/// Maps CPUs to their packages and NUMA nodes. It keeps only the nodes that are some CPU's own memory.
class CpuMap {
public:
    explicit CpuMap(hwloc_topology_t topology);

    IdSet nodes() const;
    Locality locate(IdSet cpus) const;

private:
    std::vector<std::pair<int, IdSet>> nodes_;
    std::vector<IdSet> packages_;
};

/// Returns a Machine with its cores and NUMA nodes, and no devices yet.
Machine read_cpus(hwloc_topology_t topology, const CpuMap& map);

}  // namespace rankrun::placement
