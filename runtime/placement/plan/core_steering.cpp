#include "plan/core_steering.hpp"

#include <rankrun/placement/error.hpp>

#include "plan/core_pools.hpp"

#include <map>

namespace rankrun::placement {

std::vector<CoreLot> listed_lots(const Machine& machine, const Request& request, int ranks) {
    const std::vector<IdSet>& lists = request.cpu_lists;
    const IdSet allowed = machine.cpus();
    std::vector<CoreLot> lots;
    for (int rank = request.first_cpu_list; rank < request.first_cpu_list + ranks; ++rank) {
        if (rank < 0 || rank >= std::ssize(lists)) {
            throw PlacementError(
                "--cpu-list has no CPUs for local rank " + std::to_string(rank) +
                "; give a list for each rank of a node, with colons between, or start fewer");
        }
        const IdSet& cpus = lists[rank];
        if (cpus.empty() || !cpus.within(allowed)) {
            throw PlacementError("--cpu-list gives local rank " + std::to_string(rank) + " CPUs " +
                                 cpus.text() + ", and only " + allowed.text() +
                                 " can be used; choose from those");
        }
        CoreLot& lot = lots.emplace_back(make_lot(machine, cores_near(machine, cpus)));
        lot.own = std::count_if(lists.begin(), lists.end(),
                                [&](const IdSet& other) { return other.intersects(lot.cpus); }) == 1;
        lot.cpus = cpus;
    }
    return lots;
}

CoreLot widened(const Machine& machine, const Request& request, const CoreLot& lot, const IdSet& near) {
    if (lot.cpus.empty() || (request.width != Width::numa && request.width != Width::socket)) return lot;
    const auto domain_of = [&](const Core& core) {
        return request.width == Width::numa ? core.numa : core.package;
    };
    std::map<int, int> held;
    for (const Core& core : machine.cores) {
        if (core.cpus.intersects(lot.cpus)) ++held[domain_of(core)];
    }
    // An even share may span several NUMA nodes or sockets. Keep only the one that holds most of it, unless
    // the request set the number of cores, or the whole share is near the rank's GPUs.
    if (!request.cpus_per_rank && request.cores_of_ranks.empty() && !lot.cpus.within(near)) {
        held = {*std::max_element(held.begin(), held.end(),
                                  [](auto& a, auto& b) { return a.second < b.second; })};
    }
    Cores cores;
    for (int core = 0; core < std::ssize(machine.cores); ++core) {
        if (held.contains(domain_of(machine.cores[core]))) cores.push_back(core);
    }
    CoreLot wide = make_lot(machine, cores);
    wide.cores = held.size() == 1 ? std::min(lot.cores, held.begin()->second) : lot.cores;
    wide.own = lot.own;
    return wide;
}

}  // namespace rankrun::placement
