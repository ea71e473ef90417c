#include "plan/core_pools.hpp"

#include <climits>
#include <map>
#include <numeric>
#include <tuple>

namespace rankrun::placement {
namespace {

class Pooling {
public:
    Pooling(const Machine& machine, const std::vector<IdSet>& near, long least, const IdSet& home)
        : machine_(machine), least_(least), home_(home), owner_(machine.cores.size(), -1) {
        form_groups(near);
        divide_near_cores();
        if (near.size() * least <= machine.cores.size()) {
            top_up();
        } else {
            divide_idle_cores();
        }
    }

    CorePools result() && { return {std::move(groups_), std::move(positions_)}; }

private:
    long surplus(const CoreGroup& group) const { return group.size() - group.ranks * least_; }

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
            groups_[known->second].has_gpus |= !cpus.empty();
            positions_.emplace_back(known->second, groups_[known->second].ranks++);
        }
    }

    void give(int core, int group) {
        if (owner_[core] >= 0) std::erase(groups_[owner_[core]].pool, core);
        owner_[core] = group;
        groups_[group].pool.push_back(core);
    }

    /// Divides `count` cores among the groups in `rivals`, and returns how many each group gets. Each core
    /// goes to the group with the fewest cores per rank. The caller then hands them out in consecutive runs,
    /// so that a group's cores are neighbours.
    std::vector<long> winnings(const std::vector<int>& rivals, long count) const {
        std::vector<long> won(groups_.size());
        const auto poorer = [&](int a, int b) {
            return (groups_[a].size() + won[a]) * groups_[b].ranks <
                   (groups_[b].size() + won[b]) * groups_[a].ranks;
        };
        while (count-- > 0) ++won[*std::min_element(rivals.begin(), rivals.end(), poorer)];
        return won;
    }

    /// Gives each group its near cores. Cores that are near several groups are divided last, and each speed
    /// class is divided separately.
    void divide_near_cores() {
        std::vector<std::vector<int>> wanted_by(owner_.size());
        for (size_t group = 0; group < groups_.size(); ++group) {
            for (int core : groups_[group].near) wanted_by[core].push_back(static_cast<int>(group));
        }
        std::map<std::tuple<size_t, std::vector<int>, int>, Cores> contests;
        for (size_t core = 0; core < owner_.size(); ++core) {
            const std::vector<int>& rivals = wanted_by[core];
            if (!rivals.empty())
                contests[{rivals.size(), rivals, machine_.cores[core].kind}].push_back(
                    static_cast<int>(core));
        }
        for (const auto& [key, cores] : contests) {
            const std::vector<int>& rivals = std::get<1>(key);
            const std::vector<long> won = winnings(rivals, std::ssize(cores));
            auto core = cores.begin();
            for (int group : rivals) {
                for (long i = 0; i < won[group]; ++i) give(*core++, group);
            }
        }
    }

    /// Fills the pools that are too small: first with near cores that other groups can spare, and then with
    /// the nearest of the remaining cores.
    void top_up() {
        for (const bool near_only : {true, false}) {
            for (int index = 0; index < std::ssize(groups_); ++index) {
                const CoreGroup& group = groups_[index];
                take_nearest(index, -surplus(group), [&](int core) {
                    return (owner_[core] < 0 || surplus(groups_[owner_[core]]) > 0) &&
                           (!near_only || group.is_near(core));
                });
            }
        }
    }

    /// Divides the unassigned cores among all groups. If some ranks must share cores, no core should stay
    /// idle.
    void divide_idle_cores() {
        std::vector<int> everyone(groups_.size());
        std::iota(everyone.begin(), everyone.end(), 0);
        const std::vector<long> won = winnings(everyone, std::count(owner_.begin(), owner_.end(), -1));
        for (int group : everyone)
            take_nearest(group, won[group], [&](int core) { return owner_[core] < 0; });
    }

    void take_nearest(int index, long count, const std::function<bool(int)>& is_free) {
        if (count <= 0) return;
        std::map<int, int> packages;  // maps each NUMA node of the group's near cores to its package
        for (int core : groups_[index].near)
            packages[machine_.cores[core].numa] = machine_.cores[core].package;
        // Firmware reports the same distance for all NUMA nodes of a socket, so `gap` breaks ties: nodes with
        // close numbers are neighbours.
        std::vector<std::tuple<int, bool, bool, bool, int, int, int>> ranked;
        for (int core = 0; core < std::ssize(owner_); ++core) {
            const Core& there = machine_.cores[core];
            int distance = INT_MAX, gap = INT_MAX;
            bool other_package = true;
            for (const auto& [node, package] : packages) {
                const auto listed = machine_.numa_distances.find({node, there.numa});
                if (listed != machine_.numa_distances.end()) distance = std::min(distance, listed->second);
                gap = std::min(gap, std::abs(node - there.numa));
                other_package &= package != there.package;
            }
            ranked.emplace_back(distance, other_package, !home_.contains(core), owner_[core] >= 0, gap,
                                there.kind, core);
        }
        std::sort(ranked.begin(), ranked.end());
        for (auto next = ranked.begin(); next != ranked.end() && count > 0; ++next) {
            const int core = std::get<6>(*next);
            if (owner_[core] == index || !is_free(core)) continue;
            give(core, index);
            --count;
        }
    }

    const Machine& machine_;
    long least_;
    const IdSet& home_;
    std::vector<CoreGroup> groups_;
    std::vector<std::pair<int, long>> positions_;
    std::vector<int> owner_;  // for each core, its group or -1
};

}  // namespace

Cores cores_near(const Machine& machine, const IdSet& cpus) {
    Cores cores;
    for (size_t core = 0; core < machine.cores.size(); ++core) {
        if (machine.cores[core].cpus.intersects(cpus)) cores.push_back(static_cast<int>(core));
    }
    if (cores.empty()) {
        cores.resize(machine.cores.size());
        std::iota(cores.begin(), cores.end(), 0);
    }
    return cores;
}

CorePools pool_cores(const Machine& machine, const std::vector<IdSet>& near, long least, const IdSet& home) {
    return Pooling(machine, near, least, home).result();
}

IdSet home_cores(const Machine& machine, const IdSet& gpus) {
    // Leave out the GPUs that have no allowed core near them; they get no cores.
    const IdSet allowed = machine.cpus();
    std::vector<int> claimants;
    std::vector<IdSet> near;
    for (const Gpu& gpu : machine.gpus) {
        if (!gpu.near.cpus.empty() && !gpu.near.cpus.intersects(allowed)) continue;
        claimants.push_back(gpu.index);
        near.push_back(gpu.near.cpus);
    }
    if (std::all_of(claimants.begin(), claimants.end(), [&](int gpu) { return gpus.contains(gpu); }))
        return {};

    CorePools pools = pool_cores(machine, near, std::ssize(machine.cores) + 1, {});
    IdSet home;
    for (size_t i = 0; i < claimants.size(); ++i) {
        if (!gpus.contains(claimants[i])) continue;
        const auto [index, position] = pools.positions[i];
        const CoreGroup& group = pools.groups[index];
        for (const bool is_near : {true, false}) {
            Cores layer = group.pool;
            std::erase_if(layer, [&](int core) { return group.is_near(core) != is_near; });
            std::sort(layer.begin(), layer.end());
            const std::vector<Cores> parts =
                split_alike(layer, group.ranks, [&](int core) { return machine.cores[core].kind; });
            for (int core : parts[position]) home.insert(core);
        }
    }
    return home;
}

}  // namespace rankrun::placement
