#include "discovery/hwloc_topology.hpp"

#include <rankrun/placement/error.hpp>

#include <algorithm>
#include <span>
#include <tuple>

namespace rankrun::placement {
namespace {

struct CpuKind {
    IdSet cpus;
    std::string type;
    double capacity = 0, megahertz = 0;
};

CpuKind read_kind(hwloc_topology_t topology, int index) {
    CpuKind kind;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    int efficiency = -1;
    hwloc_cpukinds_get_info(topology, index, cpus, &efficiency, &count, &infos, 0);
    if (efficiency >= 0) kind.cpus = to_id_set(cpus);
    hwloc_bitmap_free(cpus);
    for (const hwloc_info_s& info : std::span(infos, count)) {
        const std::string_view name = info.name;
        if (name == "CoreType") kind.type = info.value;
        if (name == "LinuxCapacity") kind.capacity = std::strtod(info.value, nullptr);
        if (name == "FrequencyMaxMHz") kind.megahertz = std::strtod(info.value, nullptr);
    }
    return kind;
}

/// Ignores small differences, because hwloc also reports separate kinds for identical cores of which some can
/// boost slightly higher.
bool is_much_slower(const CpuKind& kind, const CpuKind& fast) {
    return kind.type != fast.type || kind.capacity < 0.9 * fast.capacity ||
           kind.megahertz < 0.9 * fast.megahertz || (kind.capacity == 0 && kind.megahertz == 0);
}

void read_kinds(hwloc_topology_t topology, Machine& machine) {
    std::optional<CpuKind> fastest_of_class;
    int number = -1;
    // hwloc lists the fastest kind last.
    for (int index = hwloc_cpukinds_get_nr(topology, 0) - 1; index >= 0; --index) {
        const CpuKind kind = read_kind(topology, index);
        if (!fastest_of_class || is_much_slower(kind, *fastest_of_class)) {
            fastest_of_class = kind;
            ++number;
        }
        for (Core& core : machine.cores) {
            if (core.cpus.intersects(kind.cpus)) core.kind = number;
        }
    }
}

void read_numa_distances(hwloc_topology_t topology, Machine& machine) {
    unsigned count = 1;
    hwloc_distances_s* matrix = nullptr;
    if (hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        count == 0)
        return;
    const size_t size = matrix->nbobjs;
    for (size_t cell = 0; cell < size * size; ++cell) {
        machine.numa_distances[{matrix->objs[cell / size]->os_index, matrix->objs[cell % size]->os_index}] =
            static_cast<int>(matrix->values[cell]);
    }
    hwloc_distances_release(topology, matrix);
}

}  // namespace

Topology new_topology() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) throw PlacementError("hwloc cannot start; memory may be short");
    return Topology(topology);
}

IdSet to_id_set(hwloc_const_bitmap_t bitmap) {
    // A topology file may contain an infinite bitmap. It carries no information, and becomes the empty set.
    std::vector<unsigned long> mask(bitmap ? std::max(hwloc_bitmap_nr_ulongs(bitmap), 0) : 0);
    if (!mask.empty()) hwloc_bitmap_to_ulongs(bitmap, mask.size(), mask.data());
    return IdSet::from_mask(std::move(mask));
}

CpuMap::CpuMap(hwloc_topology_t topology) {
    // NUMA nodes of GPU memory, HBM or CXL memory may list the same CPUs as a DRAM node, with or without a
    // subtype. To choose a CPU's own node, prefer plain DRAM, then the fewest CPUs, then the lowest number.
    std::vector<std::tuple<bool, int, int, hwloc_obj_t>> ranked;
    for (hwloc_obj_t node = nullptr;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
        const std::string_view kind = node->subtype ? node->subtype : "DRAM";
        if (kind == "GPUMemory" || node->os_index == HWLOC_UNKNOWN_INDEX) continue;
        ranked.emplace_back(kind != "DRAM", hwloc_bitmap_weight(node->cpuset), node->os_index, node);
    }
    std::sort(ranked.begin(), ranked.end());
    IdSet covered;
    for (const auto& [special, weight, number, node] : ranked) {
        IdSet cpus = to_id_set(node->cpuset);
        if (cpus.within(covered)) continue;
        covered |= cpus;
        nodes_.emplace_back(number, std::move(cpus));
    }
    for (hwloc_obj_t package = nullptr;
         (package = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PACKAGE, package));) {
        packages_.push_back(to_id_set(package->complete_cpuset));
    }
}

IdSet CpuMap::nodes() const {
    IdSet all;
    for (const auto& node : nodes_) all.insert(node.first);
    return all;
}

Locality CpuMap::locate(IdSet cpus) const {
    Locality near;
    IdSet covered;
    for (const auto& [number, node_cpus] : nodes_) {
        if (!(cpus & node_cpus).within(covered)) near.numa.insert(number);
        covered |= node_cpus;
    }
    for (size_t package = 0; package < packages_.size() && !cpus.empty(); ++package) {
        if (cpus.within(packages_[package])) near.package = static_cast<int>(package);
    }
    near.cpus = std::move(cpus);
    return near;
}

Machine read_cpus(hwloc_topology_t topology, const CpuMap& map) {
    Machine machine;
    machine.numa = map.nodes();
    hwloc_obj_t previous = nullptr;
    for (hwloc_obj_t pu = nullptr; (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, pu);
        if (core && core == previous) continue;
        previous = core;
        // Some virtual machines have hardware threads without a parent core. Each then counts as a core.
        Locality near = map.locate(to_id_set((core ? core : pu)->cpuset));
        if (near.cpus.empty()) continue;
        const auto cache = [topology, pu](hwloc_obj_type_t type) {
            const hwloc_obj* const found = hwloc_get_ancestor_obj_by_type(topology, type, pu);
            return found != nullptr ? static_cast<int>(found->logical_index) : -1;
        };
        machine.cores.push_back({.cpus = std::move(near.cpus),
                                 .numa = near.numa.empty() ? -1 : near.numa.ids()[0],
                                 .package = near.package,
                                 .l1 = cache(HWLOC_OBJ_L1CACHE),
                                 .l2 = cache(HWLOC_OBJ_L2CACHE),
                                 .l3 = cache(HWLOC_OBJ_L3CACHE)});
    }
    read_kinds(topology, machine);
    read_numa_distances(topology, machine);
    return machine;
}

}  // namespace rankrun::placement
