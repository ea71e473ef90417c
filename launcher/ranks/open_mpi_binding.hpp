// Binds the ranks of one node as Open MPI does. It maps each rank to a part of the node, binds it to CPUs in
// or around that part, and only then numbers the ranks.
#pragma once

#include "ranks/machine_parts.hpp"

namespace rankrun::launcher {

/// Returns the CPUs of each local rank. `sizes` has the number of ranks that each app runs on this node.
Parts cpus_under_open_mpi(const placement::Machine& machine, const Mapping& rules,
                          const std::vector<int>& sizes);

}  // namespace rankrun::launcher
