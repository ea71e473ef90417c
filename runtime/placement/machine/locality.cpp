// Computes distances between a machine's devices, link scores between GPUs, and the nearest NICs.

#include <rankrun/placement/machine.hpp>

#include <algorithm>

namespace rankrun::placement {
namespace {

// Detects a slow Ethernet port. A management port with RDMA is often the nearest port, and using it would
// slow down the whole job.
bool is_slow_ethernet(const Nic& nic, const std::vector<Nic>& all) {
    return nic.ethernet && std::any_of(all.begin(), all.end(), [&](const Nic& other) {
               if (!other.active) return false;
               return nic.gbit > 0 && other.gbit > 0 ? nic.gbit * 2 < other.gbit : !other.ethernet;
           });
}

}  // namespace

IdSet Machine::cpus() const {
    IdSet all;
    for (const Core& core : cores) all |= core.cpus;
    return all;
}

Distance distance(const Locality& from, const Locality& to) {
    const auto shared =
        std::mismatch(from.bridges.begin(), from.bridges.end(), to.bridges.begin(), to.bridges.end()).first -
        from.bridges.begin();
    if (shared > 1) return Distance::pci_switch;
    if (shared == 1) return Distance::host_bridge;
    // Require a subset, not just an overlap. A device of unknown location is listed as near every NUMA node,
    // and must not rank above one that is really near.
    if (!to.numa.empty() && to.numa.within(from.numa)) return Distance::numa;
    return from.package >= 0 && from.package == to.package ? Distance::package : Distance::system;
}

int link_score(const Machine& machine, int gpu_a, int gpu_b) {
    constexpr int farthest = static_cast<int>(Distance::system);
    const Locality& a = machine.gpus.at(gpu_a).near;
    const Locality& b = machine.gpus.at(gpu_b).near;
    const int by_pci = farthest - static_cast<int>(std::max(distance(a, b), distance(b, a)));
    if (machine.links.empty()) return by_pci;
    const GpuLink& link = machine.links[gpu_a][gpu_b];
    // Without peer access, traffic goes through host memory however short the PCI path is.
    return link.nvlink * (farthest + 1) + (link.peer_access == false ? std::min(by_pci, 1) : by_pci);
}

std::vector<std::string> nearest_nics(const Machine& machine, const Locality& from) {
    std::vector<std::string> names;
    Distance nearest = Distance::system;
    for (const Nic& nic : machine.nics) {
        if (!nic.active || is_slow_ethernet(nic, machine.nics)) continue;
        const Distance away = distance(from, nic.near);
        if (away < nearest) {
            nearest = away;
            names.clear();
        }
        if (away == nearest) names.push_back(nic.name);
    }
    return names;
}

}  // namespace rankrun::placement
