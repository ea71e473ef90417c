// Splitting a list of cores among ranks. Cores are places in Machine::cores.
#pragma once

#include <functional>
#include <vector>

namespace rankrun::placement {

using Cores = std::vector<int>;

/// Runs of neighbours, in order, whose sizes differ by one at most.
std::vector<Cores> split_evenly(const Cores& cores, long parts);

/// Each part gets as many of every sort as the others, to within one. Where that does not come out even, the
/// first parts get the lower sort. Cores of one sort are split evenly.
std::vector<Cores> split_alike(const Cores& cores, long parts, const std::function<int(int)>& sort_of);

}  // namespace rankrun::placement
