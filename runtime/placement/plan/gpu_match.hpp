// Matching ranks that are confined to CPUs with the GPUs near them.
#pragma once

#include <rankrun/placement/id_set.hpp>

namespace rankrun::placement {

/// For each rank, a place in `near`, which holds the CPUs near each set of GPUs. As many ranks as possible
/// get a set near their `cpus`. Sets are shared no more than if rank r took set r modulo their number, and a
/// rank keeps that set unless moving helps. Empty CPUs are unknown, and near everything.
std::vector<size_t> match_gpus(const std::vector<IdSet>& cpus, const std::vector<IdSet>& near);

}  // namespace rankrun::placement
