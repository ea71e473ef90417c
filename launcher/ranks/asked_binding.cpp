#include "ranks/asked_binding.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <numeric>

#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/machine_parts.hpp"
#include "ranks/open_mpi_binding.hpp"

namespace rankrun::launcher {
namespace {

using placement::IdSet;

// Reads a rank file's slot=, such as "2,4-5" for logical cores, or "0:1-2;1:*" for cores of sockets.
IdSet cpus_of_slot(const placement::Machine& machine, const Mapping& rules, const std::string& slot) {
    const Parts units = parts_at(machine, rules.unit());
    IdSet cpus;
    for (const std::string& piece : os::split(slot, ';')) {
        const std::size_t colon = piece.find(':');
        if (colon == std::string::npos) {
            cpus |= all_of(numbered(units, piece, "CPU"));
            continue;
        }
        for (const IdSet& socket :
             numbered(parts_at(machine, Level::package), piece.substr(0, colon), "socket"))
            cpus |= all_of(numbered(touching(units, socket), piece.substr(colon + 1), "CPU in a socket"));
    }
    return cpus;
}

// Hydra deals a node's ranks over domains of `across_count` parts each. Within a domain, each turn takes the
// next parts to bind to.
IdSet cpus_under_hydra(const placement::Machine& machine, const Mapping& rules, std::size_t local_rank) {
    if (!rules.local_cpus.empty()) {
        if (local_rank >= rules.local_cpus.size()) return machine.cpus();
        const IdSet listed = IdSet::parse(rules.local_cpus[local_rank]);
        if (!listed.within(machine.cpus()))
            throw Error(fmt::format("-bind-to user: names CPUs {}, and this job has {}", listed.text(),
                                    machine.cpus().text()));
        return listed;
    }
    if (const std::vector<int> ids = machine.cpus().ids(); rules.takes_turns)
        return {ids[local_rank % ids.size()]};

    const Parts mapped = parts_at(machine, rules.across), all = parts_at(machine, *rules.bind);
    const auto width = static_cast<std::size_t>(rules.across_count);
    const auto wanted = static_cast<std::size_t>(std::max(1, rules.cpus));
    const std::size_t domains = mapped.size() / std::gcd(mapped.size(), width),
                      first = local_rank % domains * width;
    Parts domain;
    for (std::size_t i = 0; i < width; ++i) domain.push_back(mapped[(first + i) % mapped.size()]);
    const Parts inside = touching(all, all_of(domain));
    const bool fits = wanted * mapped.size() < width * all.size();
    const Parts& targets = fits ? inside : all;
    const auto start = static_cast<std::size_t>(
        std::ranges::find_if(targets, [&](const IdSet& each) { return each.intersects(domain[0]); }) -
        targets.begin());
    IdSet cpus;
    for (std::size_t i = 0; i < wanted; ++i)
        cpus |= targets[(start + (fits ? local_rank / domains * wanted : 0) + i) % targets.size()];
    return cpus;
}

// Returns the CPUs of each rank that splits the node's cores.
Parts asked_cpus(const placement::Machine& machine, const Mapping& rules, const NodeAssignment& node,
                 const std::vector<App>& apps) {
    Parts cpus(static_cast<std::size_t>(node.core_total));
    if (!rules.rank_slots.empty()) {
        for (int index = 0; index < node.ranks; ++index)
            cpus.at(node.core_first + index) =
                cpus_of_slot(machine, rules, rules.rank_slots.at(node.rank_at(index)));
        return cpus;
    }
    if (rules.original == Original::hydra) {
        for (std::size_t index = 0; index < cpus.size(); ++index)
            cpus[index] = cpus_under_hydra(machine, rules, index);
        return cpus;
    }
    std::vector<int> sizes(apps.size());
    for (const int rank : node.all_ranks()) ++sizes[app_of(apps, rank)];
    return cpus_under_open_mpi(machine, rules,
                               node.core_total == node.ranks ? sizes : std::vector{node.core_total});
}

void give(placement::RankPlan& rank, const IdSet& cpus, const placement::Machine& machine) {
    rank.cpus = cpus;
    rank.memory = placement::MemoryPolicy::inherit;
    rank.numa = {};
    rank.cores = 0;
    for (const placement::Core& core : machine.cores) {
        if (!core.cpus.intersects(cpus)) continue;
        ++rank.cores;
        if (machine.numa.contains(core.numa)) rank.numa.insert(core.numa);
    }
    rank.remote = std::ranges::any_of(rank.gpus, [&](const placement::PlannedGpu& gpu) {
        if (!gpu.index || !machine.gpus_known) return false;
        const IdSet& near = machine.gpus.at(static_cast<std::size_t>(*gpu.index)).near.cpus;
        return !near.empty() && !near.intersects(cpus);
    });
}

}  // namespace

std::vector<int> count_parts(const placement::Machine& machine) {
    std::vector<int> counts;
    for (int level = 0; level <= static_cast<int>(Level::hwthread); ++level)
        counts.push_back(std::max(1, static_cast<int>(parts_at(machine, static_cast<Level>(level)).size())));
    return counts;
}

void bind_as_asked(placement::Plan& plan, const placement::Machine& machine, const Mapping& rules,
                   const NodeAssignment& node, const std::vector<App>& apps) {
    plan.note.clear();
    if (machine.cores.empty()) return;
    for (const Level level : {rules.across, rules.numbered_over, *rules.bind}) {
        if (parts_at(machine, level).empty())
            throw Error(fmt::format("{} has no cache of the level that the line names", node.host));
    }
    const Parts asked = asked_cpus(machine, rules, node, apps);
    for (std::size_t index = 0; index < plan.ranks.size(); ++index) {
        placement::RankPlan& rank = plan.ranks[index];
        give(rank, asked.at(static_cast<std::size_t>(node.core_first) + index), machine);
        rank.bind_cpus = true;
        rank.own_cores = std::ranges::count(asked, rank.cpus) <= rank.cores;
    }
}

void leave_unbound(placement::Plan& plan, const placement::Machine& machine) {
    plan.note.clear();
    for (placement::RankPlan& rank : plan.ranks) {
        give(rank, machine.cpus(), machine);
        rank.bind_cpus = false;
    }
}

}  // namespace rankrun::launcher
