// Dealing whole cores to ranks.
#pragma once

#include <rankrun/placement/plan.hpp>

namespace rankrun::placement {

/// The cores that one rank is dealt.
struct CoreLot {
    IdSet cpus, numa;
    int package = -1;  ///< -1 if they span several
    int cores = 0;
    bool own = false;
};

/// `cores` are places in Machine::cores.
CoreLot make_lot(const Machine& machine, const std::vector<int>& cores);

/// All the ranks that split the machine's cores.
struct CoreSharers {
    std::vector<IdSet> near;  ///< for each, its GPUs' near CPUs, or empty
    IdSet gpus;               ///< the indices of their GPUs, if all are known
};

/// Deals to them all, and returns the lots of `count` of them from `first`. Throws PlacementError if the
/// machine has fewer than Request::cpus_per_rank cores.
std::vector<CoreLot> assign_cores(const Machine& machine, const CoreSharers& sharers, const Request& request,
                                  int first, int count);

// These two are empty if there is nothing to say.
std::string on_too_few_cores(const Machine& machine, const Request& request, int ranks);
/// For a job that has all of the GPUs and has said nothing of cores, if a quarter of those stay idle.
std::string on_idle_cores(const Machine& machine, const Request& request, const CoreSharers& sharers);

}  // namespace rankrun::placement
