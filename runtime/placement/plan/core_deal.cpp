// Ranks with the same near cores form a group. Cores go to groups, and each group splits its own evenly.
//
// While the machine has enough cores for all, no two ranks share one, even if some must then be remote.
// When it has not, a group that is short shares all of its cores, and the kernel balances the load: pinning
// three ranks to two cores one by one would slow two of them by half.

#include "plan/core_deal.hpp"

#include <rankrun/placement/error.hpp>

#include <algorithm>
#include <map>
#include <numeric>

namespace rankrun::placement {
namespace {

struct CoreGroup {
    std::vector<int> near;  ///< every core, if none is near
    long ranks = 0;
    std::vector<int> pool;  ///< what it was given, near cores first

    long size() const { return static_cast<long>(pool.size()); }
    bool is_near(int core) const { return std::binary_search(near.begin(), near.end(), core); }
};

std::vector<int> cores_near(const Machine& machine, const IdSet& cpus) {
    std::vector<int> cores;
    for (size_t core = 0; core < machine.cores.size(); ++core) {
        if (machine.cores[core].cpus.intersects(cpus)) cores.push_back(static_cast<int>(core));
    }
    if (cores.empty()) {
        cores.resize(machine.cores.size());
        std::iota(cores.begin(), cores.end(), 0);
    }
    return cores;
}

/// The cores that hold `cpus` threads, or as many as each of the ranks can have.
long cores_holding(const Machine& machine, long cpus, size_t ranks) {
    const long cores = std::ssize(machine.cores);
    const long threads = std::max(1, machine.cpus().size());
    return std::max(1L, std::min((cpus * cores + threads - 1) / threads, cores / static_cast<long>(ranks)));
}

class CoreDeal {
public:
    CoreDeal(const Machine& machine, const std::vector<IdSet>& near, const Request& request)
        : machine_(machine),
          per_rank_(request.cpus_per_rank),
          least_(per_rank_ ? *per_rank_ : cores_holding(machine, request.least_cpus, near.size())),
          owner_(machine.cores.size(), -1),
          users_(machine.cores.size()) {
        form_groups(near);
        divide_near_cores();
        if (near.size() * least_ <= machine.cores.size()) top_up();
        for (CoreGroup& group : groups_) settle(group);
    }

    std::vector<CoreLot> lots(int first, int count) const {
        std::vector<CoreLot> lots;
        std::map<int, CoreLot> shared;  // made once for each group, which may have thousands of ranks
        for (int rank = first; rank < first + count; ++rank) {
            const auto [index, seat] = seats_[rank];
            const CoreGroup& group = groups_[index];
            if (!shares_whole_pool(group)) {
                lots.push_back(lot_of(group, seat));
                continue;
            }
            if (!shared.contains(index)) shared[index] = lot_of(group, seat);
            lots.push_back(shared[index]);
        }
        return lots;
    }

private:
    long surplus(const CoreGroup& group) const { return group.size() - group.ranks * least_; }
    bool shares_whole_pool(const CoreGroup& group) const { return !per_rank_ && surplus(group) < 0; }

    void form_groups(const std::vector<IdSet>& near) {
        std::map<std::vector<unsigned long>, int> by_cpus;
        std::map<std::vector<int>, int> by_cores;
        for (const IdSet& cpus : near) {
            const auto [known, unseen] = by_cpus.try_emplace(cpus.mask());
            if (unseen) {
                const auto [group, added] = by_cores.try_emplace(cores_near(machine_, cpus), groups_.size());
                if (added) groups_.push_back({group->first});
                known->second = group->second;
            }
            seats_.emplace_back(known->second, groups_[known->second].ranks++);
        }
    }

    void give(int core, int group) {
        if (owner_[core] >= 0) std::erase(groups_[owner_[core]].pool, core);
        owner_[core] = group;
        groups_[group].pool.push_back(core);
    }

    /// Cores that several groups want go, last, to whichever has the fewest for each rank.
    void divide_near_cores() {
        std::vector<std::vector<int>> wanted_by(owner_.size());
        for (size_t group = 0; group < groups_.size(); ++group) {
            for (int core : groups_[group].near) wanted_by[core].push_back(static_cast<int>(group));
        }
        std::map<std::pair<size_t, std::vector<int>>, std::vector<int>> contests;
        for (size_t core = 0; core < owner_.size(); ++core) {
            const std::vector<int>& rivals = wanted_by[core];
            if (!rivals.empty()) contests[{rivals.size(), rivals}].push_back(static_cast<int>(core));
        }
        for (const auto& [key, cores] : contests) {
            std::vector<long> won(groups_.size());
            const auto poorer = [&](int a, int b) {
                return (groups_[a].size() + won[a]) * groups_[b].ranks <
                       (groups_[b].size() + won[b]) * groups_[a].ranks;
            };
            const std::vector<int>& rivals = key.second;
            for (size_t i = 0; i < cores.size(); ++i) {
                ++won[*std::min_element(rivals.begin(), rivals.end(), poorer)];
            }
            // Counted first and handed out in runs, so that a group's cores are neighbours.
            auto core = cores.begin();
            for (int group : rivals) {
                for (long i = 0; i < won[group]; ++i) give(*core++, group);
            }
        }
    }

    /// A group that is short takes near cores that others can spare, then idle ones, then any that are spare.
    void top_up() {
        for (const bool near_only : {true, false}) {
            for (size_t index = 0; index < groups_.size(); ++index) {
                const CoreGroup& group = groups_[index];
                while (surplus(group) < 0) {
                    const int core = spare_core(group, near_only);
                    if (core < 0) break;
                    give(core, static_cast<int>(index));
                }
            }
        }
    }

    int spare_core(const CoreGroup& group, bool near_only) const {
        const int package = machine_.cores[group.near.front()].package;
        int best = -1, best_rating = -1;
        for (int core = 0; core < static_cast<int>(owner_.size()); ++core) {
            const bool idle = owner_[core] < 0;
            if ((!idle && surplus(groups_[owner_[core]]) <= 0) || (near_only && !group.is_near(core)))
                continue;
            const int rating = 2 * idle + (machine_.cores[core].package == package);
            if (rating > best_rating) {
                best = core;
                best_rating = rating;
            }
        }
        return best;
    }

    void settle(CoreGroup& group) {
        if (group.size() < least_) {
            group.pool =
                static_cast<long>(group.near.size()) >= least_ ? group.near : cores_near(machine_, {});
        }
        std::sort(group.pool.begin(), group.pool.end(), [&](int a, int b) {
            return std::pair(!group.is_near(a), a) < std::pair(!group.is_near(b), b);
        });
        if (shares_whole_pool(group)) {
            for (int core : group.pool) users_[core] += group.ranks;
            return;
        }
        for (long seat = 0; seat < group.ranks; ++seat) {
            for (int core : cores_of(group, seat)) ++users_[core];
        }
    }

    std::vector<int> cores_of(const CoreGroup& group, long seat) const {
        if (shares_whole_pool(group)) return group.pool;
        const auto start_of = [&](long n) {
            return surplus(group) < 0 ? n * least_ : (n * group.size() + group.ranks - 1) / group.ranks;
        };
        const long start = start_of(seat);
        const long end = per_rank_ ? start + least_ : start_of(seat + 1);
        std::vector<int> cores;
        for (long i = start; i < end; ++i) cores.push_back(group.pool[i % group.size()]);
        return cores;
    }

    CoreLot lot_of(const CoreGroup& group, long seat) const {
        const std::vector<int> cores = cores_of(group, seat);
        CoreLot lot = make_lot(machine_, cores);
        lot.own = std::all_of(cores.begin(), cores.end(), [&](int core) { return users_[core] == 1; });
        if (shares_whole_pool(group)) lot.cores = 1;
        return lot;
    }

    const Machine& machine_;
    std::optional<int> per_rank_;
    long least_;
    std::vector<CoreGroup> groups_;
    std::vector<std::pair<int, long>> seats_;  // for each rank, its group and its place there
    std::vector<int> owner_;                   // for each core, its group or -1
    std::vector<long> users_;                  // for each core, how many ranks run on it
};

/// Those that name a number are dealt first, the greediest first, each kind from the cores that are left.
std::vector<CoreLot> unequal_lots(const Machine& machine, const std::vector<IdSet>& near, Request request) {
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
        const std::vector<CoreLot> dealt =
            deal_cores(left, theirs, request, 0, static_cast<int>(ranks.size()));
        IdSet taken;
        for (size_t i = 0; i < ranks.size(); ++i) taken |= (lots[ranks[i]] = dealt[i]).cpus;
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

std::vector<CoreLot> deal_cores(const Machine& machine, const std::vector<IdSet>& near,
                                const Request& request, int first, int count) {
    const std::optional<int> per_rank = request.cpus_per_rank;
    if (machine.cores.empty()) return std::vector<CoreLot>(count);
    if (!request.cores_of_ranks.empty()) {
        const std::vector<CoreLot> lots = unequal_lots(machine, near, request);
        return {lots.begin() + first, lots.begin() + first + count};
    }
    if (per_rank && *per_rank > static_cast<int>(machine.cores.size())) {
        throw PlacementError("--cpus-per-rank " + std::to_string(*per_rank) +
                             " counts whole cores, and only " + std::to_string(machine.cores.size()) +
                             " can be used (CPUs " + machine.cpus().text() +
                             "); ask for fewer, or allocate more");
    }
    return CoreDeal(machine, near, request).lots(first, count);
}

std::string core_set_id(const Machine& machine) {
    return machine.cpus().text();
}

}  // namespace rankrun::placement
