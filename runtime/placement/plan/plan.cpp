// Combines the GPU assignment and the core assignment into each rank's plan.

#include <rankrun/placement/error.hpp>
#include <rankrun/placement/plan.hpp>

#include "plan/core_steering.hpp"
#include "plan/gpu_assignment.hpp"
#include "plan/nic_variables.hpp"
#include "plan/vendor.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace rankrun::placement {
namespace {

Share checked_share(const std::optional<Share>& given, int ranks) {
    const Share share = given.value_or(Share{0, ranks});
    if (share.first < 0 || share.total < ranks || share.first > share.total - ranks) {
        throw PlacementError(std::to_string(ranks) + " ranks from number " + std::to_string(share.first) +
                             " do not fit in a share of " + std::to_string(share.total));
    }
    return share;
}

void check_numbers(const std::vector<int>& of_ranks, Share share) {
    const bool negative =
        std::any_of(of_ranks.begin(), of_ranks.end(), [](int number) { return number < 0; });
    if (negative || (!of_ranks.empty() && std::ssize(of_ranks) != share.total)) {
        throw PlacementError("the GPUs or cores of ranks must be given for all " +
                             std::to_string(share.total) + " of the share, and be 0 or more");
    }
}

/// The GPU half of a plan.
struct GpuPlan {
    GpuPlan(const Machine& machine, const Request& request) : usable(usable_gpus(machine, request)) {
        if (request.ranks.value_or(1) < 1 || request.gpus_per_rank < 1 ||
            request.cpus_per_rank.value_or(1) < 1) {
            throw PlacementError("the numbers of ranks, GPUs per rank and cores per rank must be at least 1");
        }
        ranks = request.ranks.value_or(std::max(1, usable.healthy() / request.gpus_per_rank));
        share = checked_share(request.gpu_share, ranks);
        check_numbers(request.gpus_of_ranks, share);
        assignment = assign_gpus(machine, request, usable, share.total);
    }

    UsableGpus usable;
    int ranks = 0;
    Share share;
    GpuAssignment assignment;
};

std::vector<IdSet> near_slice(const Machine& machine, const GpuPlan& gpus, int first, int count) {
    std::vector<IdSet> near;
    for (int rank = first; rank < first + count; ++rank) {
        near.push_back(near_places(machine, gpus.usable, gpus.assignment[rank]).cpus);
    }
    return near;
}

/// Collects what is known about the GPUs of all ranks that split the cores. Every request that splits them
/// must compute the same result.
CoreSharers core_sharers(const Machine& machine, const Request& request, const GpuPlan& gpus, Share cores) {
    const bool alone = cores.total == gpus.ranks;
    if (!alone && std::ssize(request.core_share_near) == cores.total) return {request.core_share_near};
    if (!alone && cores != gpus.share) return {std::vector<IdSet>(cores.total)};
    const int first = alone ? gpus.share.first : 0;
    CoreSharers sharers{near_slice(machine, gpus, first, cores.total)};
    for (int rank = first; rank < first + cores.total; ++rank) {
        for (int place : gpus.assignment[rank]) {
            if (const int gpu = gpus.usable.list[place].gpu; gpu >= 0) sharers.gpus.insert(gpu);
        }
    }
    return sharers;
}

class RankMaker {
public:
    RankMaker(const Machine& machine, const Request& request, const UsableGpus& usable,
              const GpuAssignment& assignment)
        : machine_(machine), request_(request), usable_(usable), allowed_(machine.cpus()) {
        if (request.visibility == Visibility::own) return;
        // List the job's GPUs in rank order, so that device number LOCAL_RANK is the rank's own GPU.
        std::set<std::string> seen;
        for (const std::vector<int>& places : assignment) {
            for (int place : places) {
                const std::string& name = usable.list[place].shown.name;
                if (usable.list[place].fault.empty() && seen.insert(name).second) job_gpus_.push_back(name);
            }
        }
    }

    RankPlan make(const std::vector<int>& places, const CoreLot& assigned) {
        RankPlan rank;
        for (int place : places) rank.gpus.push_back(usable_.list[place].shown);
        const Locality near = near_places(machine_, usable_, places);
        const CoreLot lot = widened(machine_, request_, assigned, near.cpus);
        const BindTo& bind = request_.bind;

        rank.bind_cpus = bind.cpu && !lot.cpus.empty();
        rank.cpus = bind.cpu ? lot.cpus : allowed_;
        rank.cores = lot.cores;
        rank.own_cores = lot.own;
        rank.remote =
            !near.cpus.empty() && !rank.cpus.empty() &&
            (bind.cpu ? !(assigned.cpus & lot.cpus).within(near.cpus) : !rank.cpus.intersects(near.cpus));

        rank.numa = lot.cpus.empty() ? near.numa & machine_.numa : lot.numa;
        if (rank.numa.empty()) rank.numa = machine_.numa;
        if (bind.memory && bind.named && !rank.numa.empty()) {
            rank.memory = MemoryPolicy::bind;
        } else if (bind.memory && rank.numa.size() == 1 && !machine_.memory_policy_inherited) {
            // Prefer a node only if the cores are all on one. Otherwise the kernel's default, the local node,
            // is better.
            rank.memory = MemoryPolicy::preferred;
        }

        rank.nics = nics_for(places, lot);
        set_variables(rank);
        return rank;
    }

private:
    const std::vector<std::string>& nics_for(const std::vector<int>& places, const CoreLot& lot) {
        std::vector<int> gpus;
        for (int place : places) {
            if (usable_.list[place].gpu >= 0) gpus.push_back(usable_.list[place].gpu);
        }
        const auto [found, unseen] = nics_.try_emplace({gpus, lot.numa.mask()});
        std::vector<std::string>& names = found->second;
        if (!unseen) return names;
        if (gpus.empty()) names = nearest_nics(machine_, {lot.cpus, lot.numa, lot.package});
        for (int gpu : gpus) {
            for (const std::string& name : nearest_nics(machine_, machine_.gpus[gpu].near)) {
                if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
            }
        }
        return names;
    }

    void set_variables(RankPlan& rank) const {
        if (!rank.gpus.empty()) {
            std::vector<std::string> own;
            for (const PlannedGpu& gpu : rank.gpus) own.push_back(gpu.name);
            const bool sees_own = request_.visibility == Visibility::own;
            const std::vector<std::string>& seen = sees_own ? own : job_gpus_;
            const VendorRules& rules = rules_of(machine_.vendor);
            rank.identity = rules.show(request_, seen);
            if (usable_.pci_order && rules.order_variable)
                rank.identity.emplace_back(rules.order_variable, "PCI_BUS_ID");
            const auto ordinal = std::find(seen.begin(), seen.end(), own.front()) - seen.begin();
            rank.identity.emplace_back("RANKRUN_DEVICE", std::to_string(ordinal));
            if (sees_own && own.size() == 1) rank.defaults.emplace_back("NCCL_TESTS_DEVICE", "0");
        }
        if (rank.cores > 0) rank.defaults.emplace_back("OMP_NUM_THREADS", std::to_string(rank.cores));
        if (request_.bind.network) {
            for (auto& variable : nic_variables(rank)) rank.defaults.push_back(std::move(variable));
        }
    }

    const Machine& machine_;
    const Request& request_;
    const UsableGpus& usable_;
    IdSet allowed_;
    std::vector<std::string> job_gpus_;
    std::map<std::pair<std::vector<int>, std::vector<unsigned long>>, std::vector<std::string>> nics_;
};

/// Numbers the ranks along the best ring of their GPUs. Ranks on the same GPU get adjacent positions.
void set_ring_positions(const Machine& machine, const GpuPlan& gpus, std::vector<RankPlan>& ranks) {
    std::vector<int> stops;
    std::map<int, std::vector<int>> ranks_at;
    for (int rank = 0; rank < gpus.ranks; ++rank) {
        ranks[rank].ring_position = rank;
        const std::vector<int>& places = gpus.assignment[gpus.share.first + rank];
        const int gpu = places.empty() ? -1 : gpus.usable.list[places.front()].gpu;
        if (!ranks_at.contains(gpu)) stops.push_back(gpu);
        ranks_at[gpu].push_back(rank);
    }
    if (ranks_at.contains(-1)) return;
    int position = 0;
    for (int stop : best_ring(machine, stops)) {
        for (int rank : ranks_at[stops[stop]]) ranks[rank].ring_position = position++;
    }
}

std::vector<std::string> gpu_warnings(const Request& request, const GpuPlan& gpus) {
    std::vector<std::string> warnings = gpus.usable.warnings;
    std::set<int> places;
    std::set<std::string> names;
    bool shared = false, mig = false;
    int users = 0;
    for (const std::vector<int>& set : gpus.assignment) {
        users += set.empty() ? 0 : 1;
        for (int place : set) shared |= !places.insert(place).second;
    }
    for (int place : places) {
        names.insert(gpus.usable.list[place].shown.name);
        mig |= gpus.usable.list[place].shown.name.starts_with("MIG-");
    }
    if (shared && (!request.expects_sharing || gpus.usable.healthy() < std::ssize(gpus.usable.list))) {
        warnings.push_back(
            std::to_string(users) + " ranks share " + std::to_string(names.size()) +
            (names.size() == 1 ? " GPU" : " GPUs") +
            (gpus.usable.healthy() < std::ssize(gpus.usable.list)
                 ? ", since too few are healthy; NCCL will refuse that, so leave GPUs or nodes spare"
                 : "; start fewer ranks, or repeat GPUs in -g if that is intended"));
    }
    if (mig && names.size() > 1 && (request.visibility == Visibility::all || request.gpus_per_rank > 1)) {
        warnings.emplace_back("CUDA may show a process only one MIG instance; give each rank one of its own");
    }
    return warnings;
}

/// Returns the cores for a rank that moves to another GPU: idle cores near the new GPU if there are enough,
/// and otherwise its old cores.
CoreLot lot_after_move(const Machine& machine, const Request& request, const Plan& current, int rank,
                       const IdSet& near) {
    const RankPlan& old = current.ranks[rank];
    IdSet taken;
    for (const RankPlan& other : current.ranks) {
        if (&other != &old) taken |= other.cpus;
    }
    std::vector<int> kept, idle;
    for (int core = 0; core < static_cast<int>(machine.cores.size()); ++core) {
        const IdSet& cpus = machine.cores[core].cpus;
        if (cpus.intersects(old.cpus)) kept.push_back(core);
        if (cpus.intersects(near) && (!old.bind_cpus || !cpus.intersects(taken))) idle.push_back(core);
    }
    // If the cores are shared, those that seem idle may belong to another launcher.
    const bool alone =
        !request.core_share || request.core_share->total == static_cast<int>(current.ranks.size());
    const bool moves = request.cpu_lists.empty() && (alone || !old.bind_cpus) && !old.cpus.within(near) &&
                       !idle.empty() && static_cast<int>(idle.size()) >= request.cpus_per_rank.value_or(1);
    if (moves) idle.resize(std::min<size_t>(idle.size(), old.cores));
    CoreLot lot = make_lot(machine, moves ? idle : kept);
    if (!moves) lot.cpus = lot.cpus & old.cpus;
    lot.cores = std::min(lot.cores, old.cores);
    lot.own = old.own_cores || (moves && old.bind_cpus);
    return lot;
}

bool has_unhealthy(const UsableGpus& usable, const std::vector<int>& places) {
    return std::any_of(places.begin(), places.end(),
                       [&](int place) { return !usable.list.at(place).fault.empty(); });
}

/// Throws if a rank of another request also has an unhealthy GPU. Requests that split the GPUs do not learn
/// of each other's replacements, so two of them could take the same spare.
void require_known_spares(const UsableGpus& usable, const GpuAssignment& assignment, int first, int ranks) {
    for (int other = 0; other < std::ssize(assignment); ++other) {
        if ((other >= first && other < first + ranks) || !has_unhealthy(usable, assignment[other])) continue;
        throw PlacementError(
            "another launcher on this host has lost a GPU too, and may have taken the spare one; run one "
            "launcher on each host");
    }
}

}  // namespace

Plan plan(const Machine& machine, const Request& request) {
    GpuPlan gpus(machine, request);
    const Share cores = checked_share(request.core_share, gpus.ranks);
    check_numbers(request.cores_of_ranks, cores);
    const CoreSharers sharers = core_sharers(machine, request, gpus, cores);
    const std::vector<CoreLot> lots = request.cpu_lists.empty()
                                          ? assign_cores(machine, sharers, request, cores.first, gpus.ranks)
                                          : listed_lots(machine, request, gpus.ranks);
    Plan result;
    RankMaker maker(machine, request, gpus.usable, gpus.assignment);
    result.ranks.reserve(gpus.ranks);
    for (int rank = 0; rank < gpus.ranks; ++rank) {
        result.ranks.push_back(maker.make(gpus.assignment[gpus.share.first + rank], lots[rank]));
    }
    set_ring_positions(machine, gpus, result.ranks);

    if (gpus.share.first == 0) result.warnings = gpu_warnings(request, gpus);
    if (cores.first == 0) {
        if (std::string text = on_too_few_cores(machine, request, cores.total); !text.empty())
            result.warnings.push_back(std::move(text));
        result.note = on_idle_cores(machine, request, sharers);
    }
    if (cores.first == 0 && request.bind.network) {
        if (std::string text = on_unbound_network(result.ranks.front()); !text.empty())
            result.warnings.push_back(std::move(text));
    }
    result.gpu_deal = std::move(gpus.assignment);
    return result;
}

Plan replace_rank(const Machine& machine, const Request& request, Plan current, int rank) {
    const int ranks = static_cast<int>(current.ranks.size());
    if (rank < 0 || rank >= ranks) throw PlacementError("the plan has no rank " + std::to_string(rank));
    const UsableGpus usable = usable_gpus(machine, request);
    const Share share = checked_share(request.gpu_share, ranks);
    const int assigned = share.first + rank;
    const std::vector<int> before = current.gpu_deal.at(assigned);
    if (has_unhealthy(usable, before)) require_known_spares(usable, current.gpu_deal, share.first, ranks);
    replace_unhealthy(machine, usable, current.gpu_deal, assigned);
    const std::vector<int>& places = current.gpu_deal[assigned];

    // Rebuild the rank's plan even if it keeps its GPUs: their names, and the other GPUs that it sees, may
    // have changed.
    const bool moved = places != before;
    const IdSet near = moved ? near_places(machine, usable, places).cpus : IdSet{};
    const CoreLot lot = lot_after_move(machine, request, current, rank, near);
    RankPlan placed = RankMaker(machine, request, usable, current.gpu_deal).make(places, lot);
    RankPlan& slot = current.ranks[rank];
    if (moved) {
        placed.ring_position = slot.ring_position;
        slot = std::move(placed);
    } else {
        slot.gpus = std::move(placed.gpus);
        slot.identity = std::move(placed.identity);
    }

    current.warnings.clear();
    return current;
}

std::vector<IdSet> near_cpus(const Machine& machine, const Request& request) {
    const GpuPlan gpus(machine, request);
    return near_slice(machine, gpus, gpus.share.first, gpus.ranks);
}

}  // namespace rankrun::placement
