#include "hub/layout.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "job/options.hpp"
#include "job/wording.hpp"
#include "job/world.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

// Splits `total` in proportion to the weights. What is left after rounding down goes to the largest
// remainders, and ties go to the earliest entry.
std::vector<int> apportion(int total, const std::vector<int>& weights) {
    const long long sum = std::accumulate(weights.begin(), weights.end(), 0LL);
    std::vector<int> shares;
    std::vector<std::pair<long long, std::size_t>> remainders;
    for (const long long weight : weights) {
        remainders.emplace_back(-(total * weight % sum), shares.size());
        shares.push_back(static_cast<int>(total * weight / sum));
    }
    std::sort(remainders.begin(), remainders.end());
    const auto left = static_cast<std::size_t>(total - std::accumulate(shares.begin(), shares.end(), 0));
    for (std::size_t i = 0; i < left; ++i) ++shares[remainders[i].second];
    return shares;
}

int tasks_of(const Offer& offer) {
    return offer.gpu_slots > 0 ? 1 : std::max(offer.tasks, 1);
}

// Returns the number of ranks for each launcher when the apps need different numbers of GPUs per rank. Each
// launcher takes ranks until they use its share of the requested GPUs. Ranks that need no GPU are spread over
// the launchers without GPUs that come next. If there are none, they stay on the launcher of the preceding
// rank.
std::vector<int> counts_by_gpus(const std::vector<App>& apps, int demand, const std::vector<int>& gpus) {
    const std::vector<int> shares = apportion(demand, gpus);
    std::vector<int> counts(gpus.size());
    std::size_t at = 0;
    int room = shares[0];
    const auto next_with = [&at](const std::vector<int>& amounts) {
        std::size_t next = at + 1;
        while (next < amounts.size() && amounts[next] == 0) ++next;
        return next;
    };
    for (const App& app : apps) {
        const int each = app.rank_gpus.value_or(1);
        if (each == 0) {
            const std::size_t end = next_with(gpus), first = gpus[at] == 0 || end == at + 1 ? at : at + 1;
            for (int rank = 0; rank < app.size; ++rank)
                ++counts[first + static_cast<std::size_t>(rank) % (end - first)];
            at = end - 1;
        }
        for (int rank = 0; each > 0 && rank < app.size; ++rank) {
            while ((room < each || gpus[at] == 0) && next_with(shares) < shares.size()) {
                at = next_with(shares);
                room += shares[at];
            }
            ++counts[at];
            room -= each;
        }
    }
    return counts;
}

// Sidecars must not move the other ranks. They go to the launchers after the last one that has ranks, or else
// to that one.
void add_sidecars(std::vector<int>& counts, int sidecars) {
    std::size_t first = counts.size() - 1;
    while (first > 0 && counts[first] == 0 && counts[first - 1] == 0) --first;
    for (int rank = 0; rank < sidecars; ++rank)
        ++counts[first + static_cast<std::size_t>(rank) % (counts.size() - first)];
}

std::vector<int> rank_counts(const std::vector<Offer>& offers, const std::vector<OfferGroup>& gpu_sharers,
                             std::optional<int> total, const std::vector<App>& apps) {
    std::vector<int> slots(offers.size());
    for (const OfferGroup& group : gpu_sharers) {
        const auto shares = apportion(offers[group[0]].gpu_slots, std::vector<int>(group.size(), 1));
        for (std::size_t i = 0; i < group.size(); ++i) slots[group[i]] = shares[i];
    }
    if (!total) {
        for (std::size_t i = 0; i < offers.size(); ++i) {
            slots[i] = offers[i].wanted > 0 ? offers[i].wanted
                       : slots[i] > 0       ? slots[i]
                                            : tasks_of(offers[i]);
        }
        return slots;
    }
    const bool unequal = !apps.empty() && apps[0].rank_gpus;
    int demand = 0;
    for (const App& app : apps) demand += app.size * app.rank_gpus.value_or(0);
    const bool by_tasks =
        (unequal && demand == 0) || std::ranges::all_of(slots, [](int count) { return count == 0; });
    if (by_tasks) std::transform(offers.begin(), offers.end(), slots.begin(), tasks_of);
    for (std::size_t i = 0; i < offers.size() && (by_tasks || !unequal); ++i)
        slots[i] = offers[i].wanted > 0 ? offers[i].wanted : slots[i];
    // Counts such as those of -H a:4,b:1 may have room for the sidecars already.
    const bool is_counted =
        std::ranges::all_of(offers, [](const Offer& offer) { return offer.wanted > 0; }) &&
        std::accumulate(slots.begin(), slots.end(), 0) == *total;
    const int sidecars = by_tasks && !is_counted ? *total - world_size(apps, *total) : 0;
    std::vector<int> counts =
        unequal && !by_tasks ? counts_by_gpus(apps, demand, slots) : apportion(*total - sidecars, slots);
    // Rank 0 belongs on the hub's launcher, which has the job's stdin and MASTER_ADDR.
    if (counts[0] == 0) {
        --*std::max_element(counts.begin(), counts.end());
        counts[0] = 1;
    }
    add_sidecars(counts, sidecars);
    return counts;
}

// Gives each rank the number of the task that it stands for, however Slurm distributed the tasks. That is
// impossible if some tasks are on spare nodes.
void number_as_tasks(Layout& layout, const std::vector<Offer>& offers) {
    bool differs = false;
    for (std::size_t i = 0; i < offers.size(); ++i) {
        const std::vector<int>& ids = offers[i].task_ids;
        if (ids.empty() || ids.back() >= layout.ranks || std::ssize(ids) != layout.nodes[i].ranks) return;
        differs |= ids != layout.nodes[i].all_ranks();
    }
    layout.scattered = differs;
    for (std::size_t i = 0; differs && i < offers.size(); ++i) {
        layout.nodes[i].numbers = offers[i].task_ids;
        layout.nodes[i].first_rank = offers[i].task_ids.front();
    }
}

}  // namespace

Layout lay_out(const std::vector<Offer>& offers, std::optional<int> total, const std::vector<App>& apps) {
    const auto gpu_sharers = group_by_gpus(offers);
    Layout layout = assign_ranks(offers, rank_counts(offers, gpu_sharers, total, apps));
    number_as_tasks(layout, offers);
    return layout;
}

void refuse_crowding_sidecar(const std::vector<Offer>& offers, const std::vector<App>& apps) {
    int gpus = 0, demand = 0, unasked = 0;
    for (const OfferGroup& group : group_by_gpus(offers)) gpus += offers[group[0]].gpu_slots;
    for (const App& app : apps) demand += app.size * app.rank_gpus.value_or(1);
    const App* named = nullptr;
    for (auto app = apps.rbegin(); app != apps.rend() && app->is_service; ++app) {
        if (app->counts_gpus) continue;
        unasked += app->size * app->rank_gpus.value_or(1);
        named = &*app;
    }
    if (named != nullptr && demand > unasked && demand > gpus && demand - unasked <= gpus)
        throw Error(
            fmt::format("the other ranks need the GPUs, and would have to share them with the service {}; "
                        "give its line --gpus-per-rank 0, or 1 to share",
                        named->command.at(0)));
}

std::string task_count_notice(const std::vector<Offer>& offers, const Layout& layout) {
    int tasks = 0, ranks = 0, nodes = 0;
    for (std::size_t i = 0; i < offers.size(); ++i) {
        if (offers[i].wanted > 0 || offers[i].gpu_slots == 0 || offers[i].tasks == 0) continue;
        tasks += offers[i].tasks;
        ranks += layout.nodes[i].ranks;
        ++nodes;
    }
    if (tasks == ranks || tasks == nodes) return "";
    return fmt::format(
        "Slurm was asked for {} tasks, but ranks follow the GPUs, so there {} {}; --total {} changes that",
        tasks, ranks == 1 ? "is" : "are", counted(ranks, "rank"), tasks);
}

PeerNetworks compare_networks(const std::vector<Offer>& offers) {
    PeerNetworks peers;
    std::set<std::string> hosts;
    std::map<std::string, int> holders;
    for (const Offer& offer : offers) {
        if (!hosts.insert(offer.host_id).second) continue;
        if (peers.samples.size() < 2) peers.samples.push_back(offer.interfaces);
        for (const Interface& each : offer.interfaces) {
            if (++holders[each.address] == 2) peers.shared_addresses.push_back(each.address);
        }
    }
    return hosts.size() > 1 ? peers : PeerNetworks{};
}

}  // namespace rankrun::launcher
