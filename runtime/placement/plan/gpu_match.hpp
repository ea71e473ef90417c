// Matches ranks that are already confined to CPUs with the GPUs near those CPUs.
#pragma once

#include <rankrun/placement/id_set.hpp>

namespace rankrun::placement {

/// Returns, for each rank, the index of its set of GPUs. `cpus` holds each rank's CPUs, and `near` the CPUs
/// near each set. As many ranks as possible get a set near their CPUs.
///
/// The baseline is round-robin, in which rank r takes set r % near.size(). Sets are shared no more than in
/// the baseline, and a rank keeps its baseline set unless moving helps. An empty set of CPUs means unknown,
/// and counts as near everything.
std::vector<size_t> match_gpus(const std::vector<IdSet>& cpus, const std::vector<IdSet>& near);

}  // namespace rankrun::placement
