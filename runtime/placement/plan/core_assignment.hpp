// Assigns whole cores to ranks, and builds the warnings about the result.
#pragma once

#include <rankrun/placement/plan.hpp>

namespace rankrun::placement {

/// The cores that are assigned to one rank.
struct CoreLot {
    IdSet cpus, numa;
    int package = -1;  ///< -1 if the cores span several packages
    int cores = 0;
    bool own = false;
};

/// Returns the lot that consists of `cores`, which are indices into Machine::cores.
CoreLot make_lot(const Machine& machine, const std::vector<int>& cores);

/// Describes all ranks that split the machine's cores, including those of other requests.
struct CoreSharers {
    std::vector<IdSet> near;  ///< for each rank, the CPUs near its GPUs; empty if unknown
    IdSet gpus;               ///< the indices of the ranks' GPUs, if all are known
};

/// Assigns cores to all `sharers`, and returns the lots of the `count` ranks that start at `first`. Throws
/// PlacementError if the machine has fewer than Request::cpus_per_rank cores.
std::vector<CoreLot> assign_cores(const Machine& machine, const CoreSharers& sharers, const Request& request,
                                  int first, int count);

// Returns a warning if the ranks ask for more cores than the machine has, and otherwise "".
std::string on_too_few_cores(const Machine& machine, const Request& request, int ranks);
/// Returns a note if at least a quarter of the cores stay idle, and otherwise "". It applies only to a job
/// that uses all GPUs and has no option about cores.
std::string on_idle_cores(const Machine& machine, const Request& request, const CoreSharers& sharers);

}  // namespace rankrun::placement
