// The owner of an hwloc topology, and what is read from it for a live machine and a file alike.
#pragma once

#include <rankrun/placement/machine.hpp>

#include <hwloc.h>

#include <memory>

namespace rankrun::placement {

struct TopologyDeleter {
    void operator()(hwloc_topology_t topology) const { hwloc_topology_destroy(topology); }
};
using Topology = std::unique_ptr<hwloc_topology, TopologyDeleter>;

/// Not loaded yet.
Topology new_topology();

IdSet to_id_set(hwloc_const_bitmap_t bitmap);

/// The NUMA nodes that are CPUs' own memory, and the packages, by their CPUs.
class CpuMap {
public:
    explicit CpuMap(hwloc_topology_t topology);

    IdSet nodes() const;
    Locality locate(IdSet cpus) const;

private:
    std::vector<std::pair<int, IdSet>> nodes_;
    std::vector<IdSet> packages_;
};

/// The cores and the NUMA nodes, with no devices yet.
Machine read_cpus(hwloc_topology_t topology, const CpuMap& map);

}  // namespace rankrun::placement
