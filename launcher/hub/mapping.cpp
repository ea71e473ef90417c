#include "hub/mapping.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "hub/cliques.hpp"
#include "hub/layout.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

using Scheme = Mapping::Scheme;
using Owners = std::vector<std::size_t>;  // for each rank, an index into the offers

struct Slots {
    std::size_t offer = 0;
    int count = 0;
};

// Finds the offers of hosts by name.
class HostIndex {
public:
    explicit HostIndex(const std::vector<Offer>& offers) : offers_(offers) {
        for (std::size_t offer = 0; offer < offers.size(); ++offer)
            known_.emplace(offers[offer].listed_as, offer);
    }

    // Returns one entry for each listed host, in the list's order. If the list is empty, returns one entry
    // for each launcher.
    std::vector<Slots> slots_listed(const std::vector<Host>& hosts) {
        std::vector<Slots> entries;
        for (std::size_t offer = 0; hosts.empty() && offer < offers_.size(); ++offer)
            entries.push_back({offer});
        for (const Host& host : hosts) entries.push_back({offer_of(host.name), host.slots});
        return entries;
    }

private:
    std::size_t offer_of(const std::string& name) {
        if (const auto entry = known_.find(name); entry != known_.end()) return entry->second;
        const auto found =
            std::ranges::find_if(offers_, [&](const Offer& offer) { return offer.is_called(name); });
        if (found == offers_.end()) throw Error(fmt::format("no launcher of this job is on '{}'", name));
        return known_[name] = static_cast<std::size_t>(found - offers_.begin());
    }

    const std::vector<Offer>& offers_;
    std::map<std::string, std::size_t> known_;
};

// Merges the entries of a host that is listed more than once. Each mention adds its slots, or one slot if it
// gives no number.
std::vector<Slots> merged(const std::vector<Slots>& entries) {
    std::vector<Slots> hosts;
    std::map<std::size_t, std::size_t> places;
    for (const Slots& entry : entries) {
        const auto [place, is_new] = places.try_emplace(entry.offer, hosts.size());
        if (is_new) hosts.push_back(entry);
        int& count = hosts[place->second].count;
        if (!is_new) count = std::min(std::max(count, 1) + std::max(entry.count, 1), kMaxRanks + 1);
    }
    return hosts;
}

// The ranks that each host has got so far.
struct Shares {
    std::vector<int> counts;
    int left = 0;

    // Goes round the hosts until no rank is left, or all are at their `limit`. Each turn gives up to `turn`
    // ranks.
    void deal(const auto& turn, const auto& limit) {
        for (int before = -1; left > 0 && std::exchange(before, left) != left;) {
            for (std::size_t i = 0; i < counts.size(); ++i) {
                const int more = std::max(0, std::min({left, limit(i) - counts[i], turn(i)}));
                counts[i] += more;
                left -= more;
            }
        }
    }
};

class Mapper {
public:
    Mapper(const Mapping& rules, const std::vector<Offer>& offers)
        : rules_(rules), offers_(offers), index_(offers), used_(offers.size()) {}

    /// Maps one app's ranks to the listed hosts. A `size` of 0 means one rank for every free slot.
    Owners assign(const std::vector<Slots>& hosts, int size) {
        if (rules_.scheme == Scheme::by_list) return wrap_round(hosts, size > 0 ? size : free_in(hosts));
        const int free = rules_.per_part > 0 ? room_in_pattern(hosts) : free_in(hosts);
        if (size == 0 && free == 0) throw Error("no slot is left for the ranks; give -np");
        if (size > free && (rules_.refuses_oversubscription || rules_.per_part > 0)) {
            throw Error(fmt::format(
                "{} were asked for, but {} only {}", counted(size, "rank"),
                rules_.per_part > 0 ? "the number for each node or part allows" : "the hosts' free slots are",
                free));
        }
        const std::vector<int> counts =
            rules_.per_part > 0 ? count_by_pattern(hosts, size > 0 ? size : size_of_pattern(hosts))
                                : count(hosts, size > 0 ? size : free);
        for (std::size_t i = 0; i < hosts.size(); ++i) used_[hosts[i].offer] += counts[i];
        return number(hosts, counts);
    }

    std::vector<Slots> slots_of(const std::vector<Host>& listed) {
        std::vector<Slots> hosts = index_.slots_listed(listed);
        if (rules_.scheme != Scheme::by_list) hosts = merged(hosts);
        for (auto& [offer, slots] : hosts) {
            if (rules_.scheme == Scheme::by_list) {
                slots = rules_.each_entry > 0 ? rules_.each_entry : std::max(slots, 1);
            } else if (slots == 0) {
                slots = std::max(1, parts(offer, rules_.hwthreads ? Level::hwthread : Level::core) /
                                        (is_older() && rules_.oversubscribes ? 1 : std::max(1, rules_.cpus)));
            }
        }
        return hosts;
    }

    int all_slots(const std::vector<Host>& listed) const {
        const Mapping rules{.hwthreads = rules_.hwthreads};
        Mapper plain(rules, offers_);
        return plain.free_in(plain.slots_of(listed));
    }

private:
    bool is_older() const { return rules_.original == Original::open_mpi_4; }
    int parts(std::size_t offer, Level level) const {
        return offers_[offer].parts.at(static_cast<std::size_t>(level));
    }

    int free_on(const Slots& host) const { return std::max(0, host.count - used_[host.offer]); }
    int free_in(const std::vector<Slots>& hosts) const {
        long long free = 0;
        for (const Slots& host : hosts) free += free_on(host);
        return static_cast<int>(std::min<long long>(free, kMaxRanks + 1));
    }

    // Maps ranks as Hydra does: cycles through the host list, starting where the previous app stopped.
    Owners wrap_round(const std::vector<Slots>& hosts, int size) {
        Owners owners;
        for (; std::ssize(owners) < size; ++taken_) {
            if (taken_ >= hosts[turn_ % hosts.size()].count) {
                ++turn_;
                taken_ = 0;
            }
            owners.push_back(hosts[turn_ % hosts.size()].offer);
        }
        return owners;
    }

    int pattern_on(const Slots& host) const { return rules_.per_part * parts(host.offer, rules_.across); }
    int room_in_pattern(const std::vector<Slots>& hosts) const {
        long long room = 0;
        for (const Slots& host : hosts) room += pattern_on(host);
        return static_cast<int>(std::min<long long>(room, kMaxRanks + 1));
    }

    // Without -np, Open MPI 4 stops when it has as many ranks as slots, unless that overfills a host.
    int size_of_pattern(const std::vector<Slots>& hosts) const {
        const int room = room_in_pattern(hosts), free = free_in(hosts);
        if (!is_older() || rules_.oversubscribes || free >= room) return room;
        const std::vector<int> counts = count_by_pattern(hosts, free);
        for (std::size_t i = 0; i < hosts.size(); ++i) {
            if (counts[i] > free_on(hosts[i])) return room;
        }
        return free;
    }

    // For ppr, which applies to each app afresh. Hosts whose slots earlier apps have filled come last. Open
    // MPI 5 also stops at a host's slots, if the others have enough. With --oversubscribe, it goes on where
    // the last app stopped.
    std::vector<int> count_by_pattern(const std::vector<Slots>& hosts, int size) const {
        const auto all = [](std::size_t) { return kMaxRanks; };
        Shares within_slots{std::vector<int>(hosts.size()), size}, shares = within_slots;
        within_slots.deal(all, [&](std::size_t i) {
            return std::min({pattern_on(hosts[i]), free_on(hosts[i]),
                             rules_.bind ? seats_on(hosts[i].offer) : kMaxRanks});
        });
        if (!is_older() && !rules_.oversubscribes && within_slots.left == 0) return within_slots.counts;
        std::size_t last_used = 0;
        for (std::size_t i = 0; i < hosts.size(); ++i) last_used = used_[hosts[i].offer] > 0 ? i : last_used;
        const auto comes_first = [&](std::size_t i) {
            return is_older() || !rules_.oversubscribes ? free_on(hosts[i]) > 0 : i >= last_used;
        };
        shares.deal(all, [&](std::size_t i) { return comes_first(i) ? pattern_on(hosts[i]) : 0; });
        shares.deal(all, [&](std::size_t i) { return pattern_on(hosts[i]); });
        return shares.counts;
    }

    // Returns how many ranks each host gets.
    std::vector<int> count(const std::vector<Slots>& hosts, int size) const {
        const bool by_node = rules_.scheme == Scheme::by_node, spans = rules_.scheme == Scheme::by_span;
        Shares shares{std::vector<int>(hosts.size()), size};
        const auto free = [&](std::size_t i) { return free_on(hosts[i]); };
        const auto any = [](std::size_t) { return kMaxRanks; };
        const auto turn = [&](std::size_t i) {
            return by_node ? 1 : spans ? parts(hosts[i].offer, rules_.across) : kMaxRanks;
        };
        if (is_older() && spans) shares.deal(turn, any);
        if (by_node &&
            (is_older() ? size > free_in(hosts) && std::ranges::max(used_) == 0 : rules_.oversubscribes))
            shares.deal(turn, any);
        // Open MPI 5 moves on to the next host when the CPUs to bind to run out.
        if (!is_older() && rules_.bind && !rules_.overloads)
            shares.deal(turn, [&](std::size_t i) { return std::min(free(i), seats_on(hosts[i].offer)); });
        shares.deal(turn, free);
        shares.deal([](std::size_t) { return 1; }, any);
        return shares.counts;
    }

    int seats_on(std::size_t offer) const {
        if (rules_.cpu_set_size > 0) return rules_.cpu_set_size - used_[offer];
        const int places = rules_.across >= rules_.unit() ? 1 : parts(offer, rules_.across);
        return places * (parts(offer, rules_.unit()) / places / std::max(1, rules_.cpus)) - used_[offer];
    }

    Owners number(const std::vector<Slots>& hosts, std::vector<int> counts) const {
        Owners owners;
        const int size = std::accumulate(counts.begin(), counts.end(), 0);
        for (int round = 0; std::ssize(owners) < size; ++round) {
            for (std::size_t i = 0; i < hosts.size(); ++i) {
                int now = rules_.numbering == Mapping::Numbering::by_node ? 1 : counts[i];
                if (rules_.numbering == Mapping::Numbering::span) {
                    const int left_in_part = std::max(1, rules_.per_part - round);
                    now = std::min(parts(hosts[i].offer, rules_.numbered_over),
                                   (counts[i] - 1) / left_in_part + 1);
                }
                now = std::min(now, counts[i]);
                owners.insert(owners.end(), static_cast<std::size_t>(now), hosts[i].offer);
                counts[i] -= now;
            }
        }
        return owners;
    }

    const Mapping& rules_;
    const std::vector<Offer>& offers_;
    HostIndex index_;
    std::vector<int> used_;  // the slots in use, indexed by offer
    std::size_t turn_ = 0;
    int taken_ = 0;  // the ranks that the host entry at `turn_` has taken in this turn
};

Layout map_as_mpirun(const HubOptions& options, const std::vector<Offer>& offers) {
    Mapper mapper(options.layout.mapping, offers);
    std::vector<Slots> shared;  // of the apps that name no hosts
    Owners owners;
    for (const App& app : options.apps) {
        if (app.hosts.empty() && shared.empty()) shared = mapper.slots_of(options.layout.hosts);
        const Owners more = app.hosts.empty() ? mapper.assign(shared, app.size)
                                              : mapper.assign(mapper.slots_of(app.hosts), app.size);
        owners.insert(owners.end(), more.begin(), more.end());
    }
    std::vector<int> counts(offers.size());
    for (const std::size_t owner : owners) ++counts[owner];
    Layout layout = assign_ranks(offers, counts);
    layout.slots = std::max(layout.ranks, mapper.all_slots(options.layout.hosts));
    layout.scattered = !std::is_sorted(owners.begin(), owners.end());
    for (std::size_t rank = 0; layout.scattered && rank < owners.size(); ++rank) {
        NodeAssignment& node = layout.nodes[owners[rank]];
        node.numbers.push_back(static_cast<int>(rank));
        node.first_rank = node.numbers.front();
    }
    return layout;
}

Layout within_limits(Layout layout, const HubOptions& options, const std::vector<Offer>& offers) {
    const std::vector<Slots> entries = HostIndex(offers).slots_listed(options.layout.hosts);
    for (std::size_t i = 0; i < options.layout.hosts.size(); ++i) {
        const int ranks = layout.nodes[entries[i].offer].ranks, most = options.layout.hosts[i].most_slots;
        if (most > 0 && ranks > most)
            throw Error(fmt::format("{} would run {}, and has max_slots={}", options.layout.hosts[i].name,
                                    counted(ranks, "rank"), most));
    }
    return layout;
}

}  // namespace

Layout lay_out_job(const HubOptions& options, std::vector<Offer> offers) {
    if (options.layout.by_slots) return within_limits(map_as_mpirun(options, offers), options, offers);
    if (options.layout.first_host_leads)
        std::swap(offers[0], offers[HostIndex(offers).slots_listed(options.layout.hosts).at(0).offer]);
    for (const auto& [offer, slots] : merged(HostIndex(offers).slots_listed(options.layout.hosts))) {
        if (slots > 0 && !options.layout.ranks && !options.layout.rank_per_gpu) offers[offer].wanted = slots;
    }
    return within_limits(lay_out(offers, options.layout.total, options.apps), options, offers);
}

Layout lay_out_without_spares(const HubOptions& options, std::vector<Offer> offers) {
    group_by_clique(offers, options);
    const auto spares = offers.end() - std::min<long>(options.node_rules.spares, std::ssize(offers) - 1);
    if (std::ranges::any_of(options.apps, &App::is_service))
        refuse_crowding_sidecar({offers.begin(), spares}, options.apps);
    if (options.node_rules.spares == 0) return lay_out_job(options, std::move(offers));
    HubOptions without = options;
    std::erase_if(without.layout.hosts, [&](const Host& host) {
        const auto is_it = [&host](const Offer& offer) {
            return offer.listed_as.empty() ? offer.is_called(host.name) : offer.listed_as == host.name;
        };
        return std::any_of(spares, offers.end(), is_it) && std::none_of(offers.begin(), spares, is_it);
    });
    offers.erase(spares, offers.end());
    return lay_out_job(without, std::move(offers));
}

}  // namespace rankrun::launcher
