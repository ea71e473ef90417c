// Assigns GPUs to ranks, and replaces unhealthy ones. In this file, a "place" is an index into
// UsableGpus::list.
#include "plan/gpu_assignment.hpp"

#include <rankrun/placement/error.hpp>

#include "plan/gpu_lists.hpp"
#include "plan/gpu_match.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace rankrun::placement {
namespace {

using Places = std::vector<int>;

std::string faults_text(const UsableGpus& usable) {
    std::string faults;
    for (const UsableGpu& entry : usable.list) {
        const std::string fault = "GPU " + std::to_string(entry.gpu) + ": " + entry.fault + "; ";
        if (!entry.fault.empty() && faults.find(fault) == std::string::npos) faults += fault;
    }
    return faults.substr(0, faults.rfind("; "));
}

void require_healthy(const UsableGpus& usable, size_t per_rank) {
    std::set<std::string> healthy;
    for (const UsableGpu& entry : usable.list) {
        if (entry.fault.empty()) healthy.insert(entry.shown.name);
    }
    if (healthy.size() >= per_rank) return;
    if (const std::string faults = faults_text(usable); !faults.empty()) {
        throw PlacementError("too few healthy GPUs are left (" + faults +
                             "); reset them, allow others, or use another node");
    }
    throw PlacementError("--gpus-per-rank " + std::to_string(per_rank) + " needs that many GPUs, but " +
                         (healthy.empty() ? "none is usable"
                                          : "can use only " + comma_list({healthy.begin(), healthy.end()})) +
                         "; ask for fewer, or allow more");
}

/// Sums link scores between GPUs, which are given as indices into the list of usable GPUs.
class Connections {
public:
    Connections(const Machine& machine, const UsableGpus& usable) : machine_(machine), usable_(usable) {}

    long to_set(int place, const Places& set) const {
        long total = 0;
        for (int other : set) {
            const int a = usable_.list[place].gpu, b = usable_.list[other].gpu;
            if (other != place && a >= 0 && b >= 0) total += link_score(machine_, a, b);
        }
        return total;
    }

    long within(const Places& set) const {
        long total = 0;
        for (int place : set) total += to_set(place, set);
        return total;
    }

private:
    const Machine& machine_;
    const UsableGpus& usable_;
};

Places grow_set(const Connections& links, Places free, int seed, size_t size) {
    Places set{seed};
    std::erase(free, seed);
    while (set.size() < size) {
        const auto next = std::max_element(free.begin(), free.end(), [&](int a, int b) {
            return links.to_set(a, set) < links.to_set(b, set);
        });
        set.push_back(*next);
        free.erase(next);
    }
    return set;
}

bool trade_a_gpu(const Connections& links, Places& one, Places& other) {
    const long before = links.within(one) + links.within(other);
    for (int& a : one) {
        for (int& b : other) {
            std::swap(a, b);
            if (links.within(one) + links.within(other) > before) return true;
            std::swap(a, b);
        }
    }
    return false;
}

/// Greedily takes the best-connected set until there are `count` sets. The last sets get only leftovers, so
/// it then swaps GPUs between sets for as long as that improves the total score.
GpuAssignment best_connected_sets(const Connections& links, Places free, size_t size, size_t count) {
    GpuAssignment sets;
    while (sets.size() < count) {
        Places best;
        for (int seed : free) {
            Places set = grow_set(links, free, seed, size);
            if (best.empty() || links.within(set) > links.within(best)) best = std::move(set);
        }
        for (int place : best) std::erase(free, place);
        sets.push_back(std::move(best));
    }
    for (bool traded = true; traded;) {
        traded = false;
        for (size_t a = 0; a < count; ++a) {
            for (size_t b = a + 1; b < count; ++b) traded |= trade_a_gpu(links, sets[a], sets[b]);
        }
    }
    for (Places& set : sets) std::sort(set.begin(), set.end());
    std::sort(sets.begin(), sets.end());
    return sets;
}

GpuAssignment sets_in_list_order(const UsableGpus& usable, const Places& places, size_t size, size_t count) {
    GpuAssignment sets(count);
    for (size_t i = 0; i < count * size; ++i) {
        Places& set = sets[i / size];
        const std::string& name = usable.list[places[i]].shown.name;
        for (int earlier : set) {
            if (usable.list[earlier].shown.name != name) continue;
            throw PlacementError("-g would give one rank GPU " + name + " twice; each rank takes the next " +
                                 std::to_string(size) + " entries, so reorder the list");
        }
        set.push_back(places[i]);
    }
    return sets;
}

/// Assigns GPUs to ranks that ask for different numbers of them. If rankrun may choose the GPUs, the largest
/// sets are chosen first. When the GPUs run out, the assignment starts over, and ranks share them.
GpuAssignment unequal_sets(const Machine& machine, const Request& request, const UsableGpus& usable,
                           const Places& places) {
    const std::vector<int>& sizes = request.gpus_of_ranks;
    const bool chooses = machine.gpus_known && !request.gpu_list;
    std::vector<size_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (chooses)
        std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });
    GpuAssignment assignment(sizes.size());
    Places free;
    for (size_t rank : order) {
        const size_t size = sizes[rank];
        if (free.size() < size) free = places;
        assignment[rank] =
            (size > 1 && chooses ? best_connected_sets(Connections(machine, usable), free, size, 1)
                                 : sets_in_list_order(usable, free, size, 1))[0];
        for (int place : assignment[rank]) std::erase(free, place);
    }
    return assignment;
}

bool any_is_far(const Machine& machine, const UsableGpus& usable, const GpuAssignment& assignment,
                const std::vector<IdSet>& cpus) {
    if (cpus.size() != assignment.size()) return false;
    for (size_t rank = 0; rank < assignment.size(); ++rank) {
        const IdSet near = near_places(machine, usable, assignment[rank]).cpus;
        if (!near.empty() && !cpus[rank].empty() && !near.intersects(cpus[rank])) return true;
    }
    return false;
}

GpuAssignment assign_near(const Machine& machine, const UsableGpus& usable, const GpuAssignment& sets,
                          const std::vector<IdSet>& cpus) {
    std::vector<IdSet> near;
    for (const Places& set : sets) near.push_back(near_places(machine, usable, set).cpus);
    GpuAssignment assignment;
    for (size_t set : match_gpus(cpus, near)) assignment.push_back(sets[set]);
    return assignment;
}

/// Finds replacements for unhealthy GPUs, and counts how many ranks use each healthy GPU.
class Spares {
public:
    Spares(const Machine& machine, const UsableGpus& usable, const GpuAssignment& assignment)
        : machine_(machine), usable_(usable), place_load_(usable.list.size()) {
        std::set<std::string> assigned;
        for (const Places& set : assignment) {
            for (int place : set) {
                take(place);
                may_share_ |= assigned.contains(name(place));
                assigned.insert(name(place));
            }
        }
    }

    /// Replaces the unhealthy GPUs in `set`. Throws if the set would have to share a GPU, unless the original
    /// assignment already shared some.
    void mend(Places& set) {
        for (int& place : set) {
            if (usable_.list[place].fault.empty()) continue;
            place = best_for(set, place);
            if (place_load_[place] > 0 && !may_share_) {
                throw PlacementError("too few healthy GPUs are left for each rank to have its own (" +
                                     faults_text(usable_) +
                                     "); reset them, allow others, or start fewer ranks");
            }
            take(place);
        }
    }

private:
    const std::string& name(int place) const { return usable_.list[place].shown.name; }

    void take(int place) {
        if (!usable_.list.at(place).fault.empty()) return;
        if (place_load_[place]++ == 0) in_use_.push_back(place);
        ++gpu_load_[name(place)];
    }

    long nvlink_to_job(int gpu) const {
        long total = 0;
        for (int place : in_use_) {
            const int other = usable_.list[place].gpu;
            if (other >= 0 && !machine_.links.empty()) total += machine_.links[gpu][other].nvlink;
        }
        return total;
    }

    /// Returns the best replacement for `broken`. It prefers the least used GPU, then the best links to the
    /// rank's other GPUs, then the best links to the job's GPUs, and then the GPU nearest to `broken`,
    /// because the rank's cores are there.
    int best_for(const Places& set, int broken) {
        Places kept = set;
        std::erase_if(kept, [&](int place) { return !usable_.list[place].fault.empty(); });
        const Connections links(machine_, usable_);
        std::optional<std::tuple<int, int, long, long, long, int>> best;
        for (int place = 0; place < static_cast<int>(usable_.list.size()); ++place) {
            const UsableGpu& entry = usable_.list[place];
            const auto same_gpu = [&](int other) { return name(other) == name(place); };
            if (!entry.fault.empty() || std::any_of(kept.begin(), kept.end(), same_gpu)) continue;
            const std::tuple rating{place_load_[place],
                                    gpu_load_[name(place)],
                                    -links.to_set(place, kept),
                                    entry.gpu < 0 ? 0 : -nvlink_to_job(entry.gpu),
                                    -links.to_set(place, {broken}),
                                    place};
            if (!best || rating < *best) best = rating;
        }
        return std::get<5>(best.value());
    }

    const Machine& machine_;
    const UsableGpus& usable_;
    std::vector<int> place_load_;
    std::map<std::string, int> gpu_load_;
    Places in_use_;
    bool may_share_ = false;
};

}  // namespace

GpuAssignment assign_gpus(const Machine& machine, const Request& request, const UsableGpus& usable,
                          int ranks) {
    const std::vector<int>& sizes = request.gpus_of_ranks;
    const size_t size = sizes.empty() ? request.gpus_per_rank : *std::max_element(sizes.begin(), sizes.end());
    GpuAssignment assignment(ranks);
    if (size == 0 || (usable.list.empty() && size == 1)) return assignment;
    require_healthy(usable, size);

    // If the number of ranks is fixed, assign the unhealthy GPUs too and replace them afterwards, so that
    // only the ranks on those GPUs move.
    Places places;
    for (size_t place = 0; place < usable.list.size(); ++place) {
        if (request.ranks || usable.list[place].fault.empty()) places.push_back(static_cast<int>(place));
    }
    const auto make_sets = [&](size_t count) {
        return size > 1 && machine.gpus_known && !request.gpu_list
                   ? best_connected_sets(Connections(machine, usable), places, size, count)
                   : sets_in_list_order(usable, places, size, count);
    };
    const GpuAssignment sets = sizes.empty() ? make_sets(std::min<size_t>(ranks, places.size() / size))
                                             : unequal_sets(machine, request, usable, places);
    for (size_t rank = 0; rank < assignment.size(); ++rank) assignment[rank] = sets[rank % sets.size()];
    if (sizes.empty() && !request.gpu_list &&
        any_is_far(machine, usable, assignment, request.gpu_share_cpus)) {
        assignment = assign_near(machine, usable, make_sets(places.size() / size), request.gpu_share_cpus);
    }

    if (usable.healthy() < static_cast<int>(usable.list.size())) {
        Spares spares(machine, usable, assignment);
        for (Places& set : assignment) spares.mend(set);
    }
    return assignment;
}

void replace_unhealthy(const Machine& machine, const UsableGpus& usable, GpuAssignment& assignment,
                       int rank) {
    require_healthy(usable, assignment.at(rank).size());
    Spares(machine, usable, assignment).mend(assignment[rank]);
}

}  // namespace rankrun::placement
