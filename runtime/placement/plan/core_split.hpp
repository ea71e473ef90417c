// Splits a list of cores among ranks. Cores are indices into Machine::cores.
#pragma once

#include <functional>
#include <vector>

namespace rankrun::placement {

using Cores = std::vector<int>;

/// Splits `cores` into consecutive runs whose sizes differ by at most one.
std::vector<Cores> split_evenly(const Cores& cores, long parts);

/// Splits `cores` so that every part gets the same number of each class of core, to within one. `sort_of`
/// gives a core's class. If the split is uneven, the first parts get the extra cores of the lowest class.
/// With only one class, this is split_evenly().
std::vector<Cores> split_alike(const Cores& cores, long parts, const std::function<int(int)>& sort_of);

}  // namespace rankrun::placement
