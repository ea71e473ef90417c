// Assigns cores to ranks: each group of ranks splits its pool of cores (core_pools.hpp).
//
// If the machine has enough cores for all ranks, no two ranks share one, even if some must then use cores far
// from their GPUs. Otherwise, the ranks of a group with too few cores all share its whole pool, and the
// kernel balances the load. Pinning three ranks to two cores individually would halve the speed of two of
// them.

#include "plan/core_assignment.hpp"

#include <rankrun/placement/error.hpp>

#include "plan/core_pools.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <tuple>

namespace rankrun::placement {
namespace {

/// Returns how many cores a rank needs for `cpus` hardware threads, limited to an even share of the machine.
long cores_holding(const Machine& machine, long cpus, size_t ranks) {
    const long cores = std::ssize(machine.cores);
    const long threads = std::max(1, machine.cpus().size());
    return std::max(1L, std::min((cpus * cores + threads - 1) / threads, cores / static_cast<long>(ranks)));
}

class CoreAssignment {
public:
    CoreAssignment(const Machine& machine, const CoreSharers& sharers, const Request& request)
        : machine_(machine),
          fixed_(request.cpus_per_rank || request.width == Width::core),
          packed_(request.packed),
          least_(fixed_ ? request.cpus_per_rank.value_or(1)
                        : cores_holding(machine, request.least_cpus, sharers.near.size())),
          home_(fixed_ && !sharers.gpus.empty() ? home_cores(machine, sharers.gpus) : IdSet{}),
          pools_(pool_cores(machine, sharers.near, least_, home_)),
          users_(machine.cores.size()) {
        for (CoreGroup& group : pools_.groups) {
            settle(group);
            const std::vector<Cores>& parts = parts_.emplace_back(split(group));
            for (const Cores& part : parts) {
                for (int core : part) users_[core] += shares_whole_pool(group) ? group.ranks : 1;
            }
        }
    }

    std::vector<CoreLot> lots(int first, int count) const {
        std::vector<CoreLot> lots;
        std::map<int, CoreLot> shared;  // computed once per group, which may have thousands of ranks
        for (int rank = first; rank < first + count; ++rank) {
            const auto [index, position] = pools_.positions[rank];
            if (!shares_whole_pool(pools_.groups[index])) {
                lots.push_back(lot_of(parts_[index][position]));
                continue;
            }
            if (!shared.contains(index)) (shared[index] = lot_of(parts_[index][0])).cores = 1;
            lots.push_back(shared[index]);
        }
        return lots;
    }

private:
    bool is_short(const CoreGroup& group) const { return group.size() < group.ranks * least_; }
    bool shares_whole_pool(const CoreGroup& group) const { return !fixed_ && is_short(group); }
    int kind_of(int core) const { return machine_.cores[core].kind; }

    /// Reduces the group's pool to the cores that it will split, and sorts the near cores first.
    void settle(CoreGroup& group) const {
        Cores& pool = group.pool;
        if (group.size() < least_)
            pool = std::ssize(group.near) >= least_ ? group.near : cores_near(machine_, {});
        const auto in_order = [&](int a, int b) {
            return std::pair(!group.is_near(a), a) < std::pair(!group.is_near(b), b);
        };
        std::sort(pool.begin(), pool.end(), in_order);
        if (is_short(group)) return;
        const auto unlike = [&](int a, int b) { return kind_of(a) != kind_of(b); };
        const long need = group.ranks * least_;
        if (packed_ && !group.has_gpus) {
            const int socket = machine_.cores[pool[0]].package;
            const long in_socket = std::count_if(
                pool.begin(), pool.end(), [&](int core) { return machine_.cores[core].package == socket; });
            keep_best(group, fixed_ ? need : std::max(need, in_socket));
        } else if (fixed_ && std::adjacent_find(pool.begin(), pool.end(), unlike) != pool.end()) {
            keep_best(group, need);
        } else if (const long own = std::count_if(pool.begin(), pool.end(),
                                                  [&](int core) { return home_.contains(core); });
                   own > 0) {
            keep_best(group, std::max(need, own));
        }
        std::sort(pool.begin(), pool.end(), in_order);
    }

    /// Keeps the best `count` cores of the pool. It prefers near cores, then home cores (see home_cores()),
    /// then fast cores, and then those closest to the home cores.
    void keep_best(CoreGroup& group, long count) const {
        const std::vector<int> home = home_.ids();
        std::vector<std::tuple<bool, bool, int, int, int>> ranked;
        for (int core : group.pool) {
            int gap = INT_MAX;
            for (int own : home) gap = std::min(gap, std::abs(own - core));
            ranked.emplace_back(!group.is_near(core), gap > 0, kind_of(core), gap, core);
        }
        std::sort(ranked.begin(), ranked.end());
        group.pool.resize(count);
        for (long i = 0; i < count; ++i) group.pool[i] = std::get<4>(ranked[i]);
    }

    /// Returns the cores of each of the group's ranks, or a single list if they all share the pool.
    std::vector<Cores> split(const CoreGroup& group) const {
        if (shares_whole_pool(group)) return {group.pool};
        std::vector<Cores> parts(group.ranks);
        if (is_short(group)) {
            for (long i = 0; i < group.ranks * least_; ++i)
                parts[i / least_].push_back(group.pool[i % group.size()]);
            return parts;
        }
        parts = split_alike(group.pool, group.ranks, [&](int core) { return kind_of(core); });
        for (Cores& part : parts) part.resize(fixed_ ? least_ : part.size());
        return parts;
    }

    CoreLot lot_of(const Cores& cores) const {
        CoreLot lot = make_lot(machine_, cores);
        lot.own = std::all_of(cores.begin(), cores.end(), [&](int core) { return users_[core] == 1; });
        return lot;
    }

    const Machine& machine_;
    bool fixed_;  // each rank gets exactly `least_` cores
    bool packed_;
    long least_;
    IdSet home_;
    CorePools pools_;
    std::vector<std::vector<Cores>> parts_;  // for each group, the result of split()
    std::vector<long> users_;                // for each core, how many ranks run on it
};

/// Assigns cores to ranks that ask for different numbers of them. Ranks that ask for the same number are
/// assigned together from the remaining cores: the largest number first, and the ranks without a number last.
std::vector<CoreLot> unequal_lots(const Machine& machine, const CoreSharers& sharers, Request request) {
    const std::vector<IdSet>& near = sharers.near;
    std::map<int, std::vector<size_t>, std::greater<>> kinds;
    for (size_t rank = 0; rank < near.size(); ++rank) kinds[request.cores_of_ranks[rank]].push_back(rank);
    request.cores_of_ranks.clear();
    std::vector<CoreLot> lots(near.size());
    Machine left = machine;
    bool shared = false;
    for (const auto& [cores, ranks] : kinds) {
        if (left.cores.size() < ranks.size() * std::max(cores, 1) &&
            left.cores.size() < machine.cores.size()) {
            left.cores = machine.cores;
            shared = true;
        }
        request.cpus_per_rank = cores > 0 ? std::optional(cores) : std::nullopt;
        std::vector<IdSet> theirs;
        for (size_t rank : ranks) theirs.push_back(near[rank]);
        // A last rank without a GPU, such as a monitor, takes the last cores, so that the others do not
        // shift.
        Machine offered = left;
        if (cores > 0 && kinds.contains(0) && ranks == std::vector{near.size() - 1} && near.back().empty())
            std::ranges::reverse(offered.cores);
        const std::vector<CoreLot> assigned =
            assign_cores(offered, {theirs, sharers.gpus}, request, 0, static_cast<int>(ranks.size()));
        IdSet taken;
        for (size_t i = 0; i < ranks.size(); ++i) taken |= (lots[ranks[i]] = assigned[i]).cpus;
        std::erase_if(left.cores, [&](const Core& core) { return core.cpus.intersects(taken); });
    }
    for (CoreLot& lot : lots) lot.own &= !shared;
    return lots;
}

}  // namespace

CoreLot make_lot(const Machine& machine, const std::vector<int>& cores) {
    CoreLot lot;
    for (int index : cores) {
        const Core& core = machine.cores[index];
        lot.cpus |= core.cpus;
        if (machine.numa.contains(core.numa)) lot.numa.insert(core.numa);
        lot.package = lot.cores == 0 || lot.package == core.package ? core.package : -1;
        ++lot.cores;
    }
    return lot;
}

std::vector<CoreLot> assign_cores(const Machine& machine, const CoreSharers& sharers, const Request& request,
                                  int first, int count) {
    const std::optional<int> per_rank = request.cpus_per_rank;
    if (machine.cores.empty()) return std::vector<CoreLot>(count);
    if (!request.cores_of_ranks.empty()) {
        const std::vector<CoreLot> lots = unequal_lots(machine, sharers, request);
        return {lots.begin() + first, lots.begin() + first + count};
    }
    if (per_rank && *per_rank > static_cast<int>(machine.cores.size())) {
        throw PlacementError("--cpus-per-rank " + std::to_string(*per_rank) +
                             " counts whole cores, and only " + std::to_string(machine.cores.size()) +
                             " can be used (CPUs " + machine.cpus().text() +
                             "); ask for fewer, or allocate more");
    }
    return CoreAssignment(machine, sharers, request).lots(first, count);
}

std::string core_set_id(const Machine& machine) {
    return machine.cpus().text();
}

}  // namespace rankrun::placement
