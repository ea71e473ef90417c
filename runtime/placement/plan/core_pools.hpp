// Ranks with the same near cores form a group, and each group gets a pool of cores.
#pragma once

#include <rankrun/placement/machine.hpp>

#include "plan/core_split.hpp"

#include <algorithm>

namespace rankrun::placement {

struct CoreGroup {
    Cores near;  ///< every core, if none is near
    bool has_gpus = false;
    long ranks = 0;
    Cores pool;

    long size() const { return std::ssize(pool); }
    bool is_near(int core) const { return std::binary_search(near.begin(), near.end(), core); }
};

struct CorePools {
    std::vector<CoreGroup> groups;
    std::vector<std::pair<int, long>> seats;  ///< for each rank, its group and its place there
};

/// Every core, if none holds any of these CPUs.
Cores cores_near(const Machine& machine, const IdSet& cpus);

/// For one rank for each of `near`, which should have `least` cores. No core is in two pools.
/// Among far cores that are equally far, those in `home` are taken first.
CorePools pool_cores(const Machine& machine, const std::vector<IdSet>& near, long least, const IdSet& home);

/// The cores, as places, that fall to these GPUs if the machine is split among all of its own. A job that
/// keeps to them stays clear of jobs on the others. Empty if there are no others.
IdSet home_cores(const Machine& machine, const IdSet& gpus);

}  // namespace rankrun::placement
