#include "job/assignment.hpp"

#include <fmt/core.h>
#include <map>

#include "job/options.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

// Groups the offers' indices by host and `key`. The groups are in order of first appearance.
template <class Key>
std::vector<OfferGroup> group_by(const std::vector<Offer>& offers, Key key) {
    std::vector<OfferGroup> groups;
    std::map<std::string, std::size_t> place;
    for (std::size_t i = 0; i < offers.size(); ++i) {
        const auto [entry, is_new] =
            place.try_emplace(offers[i].host_id + '\n' + key(offers[i]), groups.size());
        if (is_new) groups.emplace_back();
        groups[entry->second].push_back(i);
    }
    return groups;
}

void share_out(std::vector<NodeAssignment>& nodes, const std::vector<OfferGroup>& groups,
               int NodeAssignment::*first, int NodeAssignment::*total, int NodeAssignment::*name = nullptr) {
    for (const OfferGroup& group : groups) {
        int next = 0;
        for (const std::size_t i : group) {
            nodes[i].*first = next;
            next += nodes[i].ranks;
            if (name != nullptr) nodes[i].*name = nodes[group[0]].launcher;
        }
        for (const std::size_t i : group) nodes[i].*total = next;
    }
}

// Launchers that share cores but have different GPUs cannot work out which cores are near each other's GPUs.
// So each of them gets that list for all ranks of the group.
void share_near_cpus(std::vector<NodeAssignment>& nodes, const std::vector<Offer>& offers,
                     const OfferGroup& group) {
    const auto same_gpus = [&](std::size_t i) { return offers[i].gpu_set == offers[group[0]].gpu_set; };
    if (std::ranges::all_of(group, same_gpus)) return;
    std::vector<std::string> near;
    for (const std::size_t i : group) {
        const auto& slots = offers[i].near;
        for (int rank = 0; rank < nodes[i].ranks; ++rank) {
            near.push_back(slots.empty()
                               ? ""
                               : slots[static_cast<std::size_t>(nodes[i].gpu_first + rank) % slots.size()]);
        }
    }
    for (const std::size_t i : group) nodes[i].core_near = near;
}

// Launchers that share GPUs but are confined to different CPUs must all match GPUs to CPUs in the same way.
// So each of them gets the allowed CPUs of all ranks of the group.
void share_own_cpus(std::vector<NodeAssignment>& nodes, const std::vector<Offer>& offers,
                    const OfferGroup& group) {
    const auto same_cpus = [&](std::size_t i) { return offers[i].cpus == offers[group[0]].cpus; };
    if (offers[group[0]].gpu_slots == 0 || std::ranges::all_of(group, same_cpus)) return;
    std::vector<std::string> cpus;
    for (const std::size_t i : group)
        cpus.insert(cpus.end(), static_cast<std::size_t>(nodes[i].ranks), offers[i].cpus);
    for (const std::size_t i : group) nodes[i].gpu_cpus = cpus;
}

}  // namespace

std::vector<OfferGroup> group_by_gpus(const std::vector<Offer>& offers) {
    return group_by(offers, [](const Offer& offer) { return offer.gpu_set; });
}

Layout assign_ranks(const std::vector<Offer>& offers, const std::vector<int>& counts) {
    const auto hosts = group_by(offers, [](const Offer&) { return ""; });
    const auto gpu_sharers = group_by_gpus(offers);
    const auto core_sharers = group_by(offers, [](const Offer& offer) { return offer.core_set; });

    Layout layout;
    for (std::size_t i = 0; i < offers.size(); ++i) {
        if (counts[i] > kMaxRanksPerLauncher || layout.ranks + counts[i] > kMaxRanks) {
            throw Error(fmt::format("too many ranks: a launcher runs at most {}, and a job at most {}",
                                    kMaxRanksPerLauncher, kMaxRanks));
        }
        layout.nodes.push_back({.launcher = offers[i].launcher,
                                .host = offers[i].host,
                                .slurm_node = offers[i].slurm_node,
                                .first_rank = layout.ranks,
                                .ranks = counts[i]});
        layout.ranks += counts[i];
    }
    share_out(layout.nodes, hosts, &NodeAssignment::first_local, &NodeAssignment::local_ranks);
    share_out(layout.nodes, gpu_sharers, &NodeAssignment::gpu_first, &NodeAssignment::gpu_total,
              &NodeAssignment::gpu_group);
    share_out(layout.nodes, core_sharers, &NodeAssignment::core_first, &NodeAssignment::core_total,
              &NodeAssignment::core_group);
    for (const OfferGroup& group : core_sharers) share_near_cpus(layout.nodes, offers, group);
    for (const OfferGroup& group : gpu_sharers) share_own_cpus(layout.nodes, offers, group);
    for (const OfferGroup& host : hosts) {
        for (const std::size_t i : host) layout.nodes[i].node_rank = layout.hosts;
        if (layout.nodes[host[0]].local_ranks > 0) ++layout.hosts;
    }
    return layout;
}

}  // namespace rankrun::launcher
