#include "ranks/asked_binding.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>

#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using placement::IdSet;

// Returns the CPUs of each of the machine's parts at `level`, in hwloc's order.
std::vector<IdSet> parts_at(const placement::Machine& machine, Level level) {
    std::vector<IdSet> parts;
    std::map<int, std::size_t> places;
    for (const placement::Core& core : machine.cores) {
        if (level == Level::hwthread) {
            for (const int cpu : core.cpus.ids()) parts.push_back({cpu});
        } else if (level == Level::core) {
            parts.push_back(core.cpus);
        } else {
            const int key = level == Level::numa ? core.numa : level == Level::package ? core.package : 0;
            const auto [place, is_new] = places.try_emplace(key, parts.size());
            if (is_new) parts.emplace_back();
            parts[place->second] |= core.cpus;
        }
    }
    return parts;
}

// Maps each of the node's ranks to one of `count` parts, and returns the parts' indices.
std::vector<std::size_t> spread(const Mapping& rules, int ranks, std::size_t count) {
    std::vector<std::size_t> places;
    for (int rank = 0; rank < ranks; ++rank)
        places.push_back(static_cast<std::size_t>(rank / std::max(1, rules.per_part)) % count);
    if (rules.fills) std::sort(places.begin(), places.end());
    if (rules.fills || rules.per_part <= 1) return places;
    std::vector<std::size_t> by_turns;  // round-robin order, with each part keeping its number of ranks
    for (std::size_t turn = 0; !places.empty(); ++turn) {
        const auto next = std::ranges::find(places, turn % count);
        if (next == places.end()) continue;
        by_turns.push_back(*next);
        places.erase(next);
    }
    return by_turns;
}

// Returns the CPUs to bind each rank to. A rank takes the next free CPUs of its part, and is bound to the
// --bind-to objects that contain them. When a part's CPUs run out, they are reused from the start.
std::vector<IdSet> asked_cpus(const placement::Machine& machine, const Mapping& rules, int ranks) {
    const Level unit = rules.hwthreads || rules.bind == Level::hwthread ? Level::hwthread : Level::core;
    const std::vector<IdSet> units = parts_at(machine, unit), targets = parts_at(machine, *rules.bind);
    const bool in_order = rules.cpus > 0 && rules.across >= Level::core;
    const std::vector<IdSet> parts = parts_at(machine, in_order ? Level::node : rules.across);
    std::vector<std::vector<const IdSet*>> pools(parts.size());
    for (std::size_t part = 0; part < parts.size(); ++part) {
        for (const IdSet& each : units) {
            if (each.intersects(parts[part])) pools[part].push_back(&each);
        }
    }
    std::vector<std::size_t> taken(parts.size());
    std::vector<IdSet> result;
    for (const std::size_t part : spread(rules, ranks, parts.size())) {
        const auto wanted = static_cast<std::size_t>(std::max(1, rules.cpus));
        if (wanted > pools[part].size()) {
            throw Error(
                fmt::format("PE={} asks for more CPUs than the {} that a rank can have here; ask for fewer, "
                            "or map by slot",
                            wanted, pools[part].size()));
        }
        IdSet own;
        for (std::size_t i = 0; i < wanted; ++i) own |= *pools[part][taken[part]++ % pools[part].size()];
        IdSet& bound = result.emplace_back();
        for (const IdSet& target : targets) {
            if (target.intersects(own)) bound |= target;
        }
    }
    return result;
}

}  // namespace

std::vector<int> count_parts(const placement::Machine& machine) {
    std::vector<int> counts;
    for (const Level level : {Level::node, Level::package, Level::numa, Level::core, Level::hwthread})
        counts.push_back(std::max(1, static_cast<int>(parts_at(machine, level).size())));
    return counts;
}

void bind_as_asked(placement::Plan& plan, const placement::Machine& machine, const Mapping& rules,
                   const NodeAssignment& node) {
    if (machine.cores.empty()) return;
    const std::vector<IdSet> asked = asked_cpus(machine, rules, node.core_total);
    for (std::size_t index = 0; index < plan.ranks.size(); ++index) {
        placement::RankPlan& rank = plan.ranks[index];
        rank.cpus = asked.at(static_cast<std::size_t>(node.core_first) + index);
        rank.bind_cpus = true;
        rank.memory = placement::MemoryPolicy::inherit;
        rank.numa = {};
        rank.cores = 0;
        for (const placement::Core& core : machine.cores) {
            if (!core.cpus.intersects(rank.cpus)) continue;
            ++rank.cores;
            if (machine.numa.contains(core.numa)) rank.numa.insert(core.numa);
        }
        rank.own_cores = std::ranges::count(asked, rank.cpus) <= rank.cores;
        rank.remote = std::ranges::any_of(rank.gpus, [&](const placement::PlannedGpu& gpu) {
            if (!gpu.index || !machine.gpus_known) return false;
            const IdSet& near = machine.gpus.at(static_cast<std::size_t>(*gpu.index)).near.cpus;
            return !near.empty() && !near.intersects(rank.cpus);
        });
    }
}

}  // namespace rankrun::launcher
