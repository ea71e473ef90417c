#include "hub/slot_table.hpp"

#include <fmt/core.h>
#include <map>
#include <numeric>
#include <set>

#include "hub/cliques.hpp"
#include "hub/layout.hpp"
#include "hub/mapping.hpp"
#include "job/wording.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

bool is_held(const NodeSlot& slot) {
    return slot.launcher != kNoLauncher;
}

int running_ranks(const NodeSlot& slot) {
    return is_held(slot) ? slot.ranks - slot.omitted : 0;
}

bool is_whole(const NodeSlot& slot) {
    return is_held(slot) && slot.omitted == 0;
}

bool needs_own_gpus(const NodeSlot& slot) {
    return slot.gpus > 0 && !slot.shares_gpus;
}

bool has_lost_gpus(const Offer& offer) {
    return offer.gpu_capacity > 0 && offer.gpu_slots == 0;
}

// Returns a key that is equal for launchers on one host that share the same GPUs. Those GPUs form a pool.
std::string gpu_pool_of(const Offer& offer) {
    return offer.host_id + '\n' + offer.gpu_set;
}

// Counts, for each GPU pool, how many GPU slots the node slots need for their exclusive use.
class GpuClaims {
public:
    GpuClaims(const LauncherTable& table, const std::vector<NodeSlot>& node_slots) : table_(table) {
        for (const NodeSlot& slot : node_slots) add(slot);
    }
    void add(const NodeSlot& slot) { change(slot, slot.gpus); }
    void remove(const NodeSlot& slot) { change(slot, -slot.gpus); }

    /// Returns how many healthy GPU slots are unclaimed in the launcher's pool. The result is negative if the
    /// node slots in that pool need more than it has.
    int room(int launcher) const {
        const Offer& offer = *table_[launcher].offer;
        const auto found = claimed_.find(gpu_pool_of(offer));
        return offer.gpu_slots - (found == claimed_.end() ? 0 : found->second);
    }

private:
    void change(const NodeSlot& slot, int slots) {
        if (is_held(slot) && needs_own_gpus(slot) && table_[slot.launcher].is_usable())
            claimed_[gpu_pool_of(*table_[slot.launcher].offer)] += slots;
    }

    const LauncherTable& table_;
    std::map<std::string, int> claimed_;
};

void give_to(NodeSlot& slot, int spare) {
    slot.launcher = spare;
    slot.follows_gpus = false;
}

}  // namespace

std::string SlotTable::begin(int launchers) {
    const int spares = options_.node_rules.spares;
    if (spares >= launchers)
        throw Error(fmt::format("--spare-nodes {} leaves none of the job's {} for ranks", spares,
                                counted(launchers, "launcher")));
    std::vector<Offer> offers;
    for (int launcher = 0; launcher < launchers; ++launcher) offers.push_back(table_[launcher].offer.value());
    const Layout layout = lay_out_without_spares(options_, offers);
    node_slots_ = slots_of(layout);
    slots_ = layout.slots;
    const std::string on_tasks =
        !options_.layout.total && !options_.layout.by_slots ? task_count_notice(this->offers(), layout) : "";
    const std::string on_imex = imex_notice(offers);
    return on_tasks + (on_tasks.empty() || on_imex.empty() ? "" : "\n") + on_imex;
}

void SlotTable::resume(const JobState& state) {
    node_slots_ = state.node_slots;
    slots_ = state.slots;
}

void SlotTable::save(JobState& state) const {
    state.node_slots = node_slots_;
    state.slots = slots_;
}

std::vector<NodeSlot> SlotTable::slots_of(const Layout& layout, std::optional<bool> shares_gpus) const {
    std::vector<NodeSlot> node_slots;
    std::map<int, int> needed;  // GPU slots, indexed by NodeAssignment::gpu_group
    for (const NodeAssignment& node : layout.nodes) {
        const Offer& offer = *table_[node.launcher].offer;
        const bool follows = !options_.layout.total && !options_.layout.by_slots && offer.wanted == 0 &&
                             node.gpu_total == offer.gpu_slots;
        int gpus = 0;
        for (int index = 0; offer.gpu_capacity > 0 && index < node.ranks; ++index)
            gpus += gpus_of_rank(node.rank_at(index));
        needed[node.gpu_group] += gpus;
        node_slots.push_back({node.launcher, node.ranks, gpus, follows, node.numbers});
        node_slots.back().clique = offer.clique;
    }
    for (std::size_t i = 0; i < node_slots.size(); ++i) {
        NodeSlot& slot = node_slots[i];
        const Offer& offer = *table_[slot.launcher].offer;
        slot.shares_gpus = shares_gpus.value_or(needed[layout.nodes[i].gpu_group] > offer.gpu_capacity);
        if (slot.shares_gpus) slot.gpus = std::min(slot.gpus, std::max(offer.gpu_slots, 1));
    }
    return node_slots;
}

std::vector<Offer> SlotTable::offers_of(const std::vector<NodeSlot>& node_slots) const {
    std::vector<Offer> offers;
    for (const NodeSlot& slot : node_slots) {
        if (is_held(slot)) offers.push_back(table_[slot.launcher].offer.value());
    }
    return offers;
}

std::vector<int> SlotTable::spares(const std::vector<NodeSlot>& node_slots, int without) const {
    std::set<int> holders{without};
    for (const NodeSlot& slot : node_slots) holders.insert(slot.launcher);
    std::vector<int> found;
    for (int launcher = 0; launcher < table_.size(); ++launcher) {
        if (table_[launcher].is_usable() && !holders.contains(launcher)) found.push_back(launcher);
    }
    return found;
}

void SlotTable::prefer_clique_of(const NodeSlot& slot, std::vector<int>& spares) const {
    if (slot.clique.empty()) return;
    std::stable_partition(spares.begin(), spares.end(),
                          [&](int spare) { return table_[spare].offer->clique == slot.clique; });
}

// Moves node slots to spares: first the vacant slots, and then those that are short of GPUs. Each gets the
// first spare that has enough GPUs, from its own clique if possible. A slot that is still vacant after that
// gets the spare with the most.
void SlotTable::call_in_spares(std::vector<NodeSlot>& node_slots, std::vector<int>& spares) const {
    if (spares.empty()) return;
    GpuClaims claims(table_, node_slots);
    const auto move_to = [&](NodeSlot& slot, std::vector<int>::iterator spare) {
        const int before = slot.launcher;
        give_to(slot, *spare);
        spares.erase(spare);
        if (before != kNoLauncher) spares.push_back(before);
    };
    const auto move_if_one_fits = [&](NodeSlot& slot) {
        claims.remove(slot);
        prefer_clique_of(slot, spares);
        const auto spare = std::ranges::find_if(
            spares, [&](int each) { return slot.gpus == 0 || claims.room(each) >= slot.gpus; });
        if (spare != spares.end()) move_to(slot, spare);
        claims.add(slot);
    };
    for (NodeSlot& slot : node_slots) {
        if (!is_held(slot)) move_if_one_fits(slot);
    }
    for (NodeSlot& slot : node_slots) {
        if (is_held(slot) && slot.gpus > 0 && claims.room(slot.launcher) < (slot.shares_gpus ? slot.gpus : 0))
            move_if_one_fits(slot);
    }
    for (NodeSlot& slot : node_slots) {
        if (is_held(slot) || spares.empty()) continue;
        const auto best = std::max_element(spares.begin(), spares.end(),
                                           [&](int a, int b) { return claims.room(a) < claims.room(b); });
        if (slot.gpus == 0 || claims.room(*best) > 0) move_to(slot, best);
        claims.add(slot);
    }
}

// Omits the ranks that have no healthy GPU. Later ranks are renumbered to close the gaps, so a node slot's
// ranks may then belong to an app that needs more or fewer GPUs.
void SlotTable::omit_ranks_without_gpus(std::vector<NodeSlot>& node_slots) const {
    // Launchers that share GPUs do not notice a fault at the same moment, so use the lowest count in each
    // pool.
    std::map<std::string, int> healthy;
    for (const NodeSlot& slot : node_slots) {
        if (!is_held(slot) || !needs_own_gpus(slot)) continue;
        const Offer& offer = *table_[slot.launcher].offer;
        int& slots = healthy.try_emplace(gpu_pool_of(offer), offer.gpu_slots).first->second;
        slots = std::min(slots, offer.gpu_slots);
    }
    int first = 0;
    for (NodeSlot& slot : node_slots) {
        slot.omitted = 0;
        if (is_held(slot) && needs_own_gpus(slot)) {
            int& slots = healthy[gpu_pool_of(*table_[slot.launcher].offer)];
            int fitting = 0;
            for (; fitting < slot.ranks && gpus_of_rank(first + fitting) <= slots; ++fitting)
                slots -= gpus_of_rank(first + fitting);
            slot.omitted = slot.ranks - fitting;
        }
        first += running_ranks(slot);
    }
}

void SlotTable::follow_gpus(std::vector<NodeSlot>& node_slots) const {
    const auto may_grow = [this](const NodeSlot& slot) {
        return is_held(slot) && slot.follows_gpus && table_[slot.launcher].offer->gpu_slots > slot.ranks;
    };
    if (std::ranges::none_of(node_slots, may_grow)) return;
    const Layout fresh = lay_out(offers_of(node_slots), std::nullopt);
    auto node = fresh.nodes.begin();
    for (NodeSlot& slot : node_slots) {
        if (may_grow(slot)) slot.gpus = slot.ranks = std::max(slot.ranks, node->ranks);
        if (is_held(slot)) ++node;
    }
}

std::vector<NodeSlot> SlotTable::filled(int without, bool first) const {
    std::vector<NodeSlot> node_slots = node_slots_;
    for (NodeSlot& slot : node_slots) {
        if (is_held(slot) && (slot.launcher == without || !table_[slot.launcher].is_usable() ||
                              (slot.gpus > 0 && table_[slot.launcher].offer->gpu_slots == 0)))
            slot.launcher = kNoLauncher;
    }
    std::erase_if(node_slots, [](const NodeSlot& slot) { return slot.ranks == 0 && !is_held(slot); });
    std::vector<int> free = spares(node_slots, without);
    call_in_spares(node_slots, free);
    // A launcher whose GPUs have all failed neither joins the job nor counts as a reserved spare.
    std::erase_if(free, [this](int spare) { return has_lost_gpus(*table_[spare].offer); });
    const int reserve = options_.node_rules.spares;
    while (options_.is_open() && std::ssize(free) > reserve &&
           std::ssize(node_slots) < *options_.node_rules.most - reserve) {
        node_slots.push_back(slots_of(lay_out({*table_[free.front()].offer}, std::nullopt)).at(0));
        free.erase(free.begin());
    }
    follow_gpus(node_slots);
    const bool changed = node_slots.size() != node_slots_.size() || !std::ranges::all_of(node_slots, is_held);
    if (options_.layout.total && changed && (first || options_.is_open()) &&
        std::ranges::any_of(node_slots, is_held)) {
        const bool shares_gpus =
            std::ranges::any_of(node_slots_, [](const NodeSlot& slot) { return slot.shares_gpus; });
        node_slots =
            slots_of(lay_out(offers_of(node_slots), options_.layout.total, options_.apps), shares_gpus);
    }
    omit_ranks_without_gpus(node_slots);
    return node_slots;
}

SlotTable::JobSize SlotTable::foresee(int without) const {
    return size_of(filled(without, false));
}

SlotTable::JobSize SlotTable::size_of(const std::vector<NodeSlot>& node_slots) const {
    JobSize job_size{.min_ranks = min_ranks_of(node_slots)};
    bool has_vacancy = false;
    for (const NodeSlot& slot : node_slots) {
        job_size.ranks += running_ranks(slot);
        job_size.nodes += is_held(slot) ? 1 : 0;
        job_size.lacks_gpus |= slot.omitted > 0;
        has_vacancy |= !is_held(slot);
    }
    for (int launcher = 0; has_vacancy && launcher < table_.size(); ++launcher)
        job_size.lacks_gpus |= table_[launcher].is_usable() && has_lost_gpus(*table_[launcher].offer);
    return job_size;
}

int SlotTable::min_ranks_of(const std::vector<NodeSlot>& node_slots) const {
    const FailureRules& rules = options_.failure;
    if (rules.min_ranks) return *rules.min_ranks;
    if (rules.action == OnFailure::shrink || rules.action == OnFailure::go_on) return 1;
    std::vector<int> sizes;
    for (const NodeSlot& slot : node_slots) sizes.push_back(slot.ranks);
    // With --total, the job's size does not depend on the number of nodes.
    if (options_.is_open() && !options_.layout.total) {
        std::sort(sizes.begin(), sizes.end());
        const int nodes = std::max(1, *options_.node_rules.least - options_.node_rules.spares);
        sizes.resize(std::min(sizes.size(), static_cast<std::size_t>(nodes)));
    }
    return std::max(1, std::accumulate(sizes.begin(), sizes.end(), 0));
}

Layout SlotTable::fill(bool first) {
    node_slots_ = filled(kNoLauncher, first);
    return layout();
}

int SlotTable::spare_for(int launcher) const {
    const auto slot = std::ranges::find_if(
        node_slots_, [launcher](const NodeSlot& each) { return each.launcher == launcher; });
    if (slot == node_slots_.end()) return kNoLauncher;
    if (table_[launcher].is_usable()) return launcher;
    const GpuClaims claims(table_, node_slots_);
    int found = kNoLauncher;
    std::vector<int> free = spares(node_slots_, kNoLauncher);
    prefer_clique_of(*slot, free);
    for (const int spare : free) {
        if (slot->gpus == 0 || claims.room(spare) >= slot->gpus) return spare;
        if (found == kNoLauncher && slot->shares_gpus && claims.room(spare) > 0) found = spare;
    }
    return found;
}

int SlotTable::hand_over(int launcher) {
    const int spare = spare_for(launcher);
    for (NodeSlot& slot : node_slots_) {
        if (slot.launcher == launcher && spare != kNoLauncher) give_to(slot, spare);
    }
    return spare;
}

Layout SlotTable::layout() const {
    std::vector<int> counts;
    for (const NodeSlot& slot : node_slots_) {
        if (is_held(slot)) counts.push_back(running_ranks(slot));
    }
    Layout layout = assign_ranks(offers(), counts);
    if (!std::ranges::all_of(node_slots_, is_whole)) return layout;
    layout.slots = slots_;
    layout.pmi_slots = options_.layout.mapping.universe;
    for (std::size_t i = 0; i < node_slots_.size(); ++i) {
        if (node_slots_[i].numbers.empty()) continue;
        layout.scattered = true;
        layout.nodes[i].numbers = node_slots_[i].numbers;
        layout.nodes[i].first_rank = node_slots_[i].numbers.front();
    }
    return layout;
}

int SlotTable::ranks_of(int launcher) const {
    const auto found = std::ranges::find_if(
        node_slots_, [launcher](const NodeSlot& slot) { return slot.launcher == launcher; });
    return found == node_slots_.end() ? 0 : running_ranks(*found);
}

std::vector<int> SlotTable::ranks_by_launcher() const {
    std::vector<int> ranks(static_cast<std::size_t>(table_.size()));
    for (const NodeSlot& slot : node_slots_) {
        if (is_held(slot)) ranks.at(static_cast<std::size_t>(slot.launcher)) = running_ranks(slot);
    }
    return ranks;
}

int SlotTable::full_size() const {
    int ranks = 0;
    for (const NodeSlot& slot : node_slots_) ranks += slot.ranks;
    return ranks;
}

std::vector<ProcId> SlotTable::rank_ids_of(int launcher) const {
    const bool whole = std::ranges::all_of(node_slots_, is_whole);
    std::vector<ProcId> ids;
    int first = 0;
    for (const NodeSlot& slot : node_slots_) {
        for (int index = 0; slot.launcher == launcher && index < running_ranks(slot); ++index)
            ids.push_back({0, whole && !slot.numbers.empty() ? slot.numbers.at(index) : first + index});
        first += running_ranks(slot);
    }
    return ids;
}

}  // namespace rankrun::launcher
