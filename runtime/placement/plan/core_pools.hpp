// Divides the machine's cores into pools. Ranks whose GPUs have the same near cores form a group, and each
// group gets one pool.
#pragma once

#include <rankrun/placement/machine.hpp>

#include "plan/core_split.hpp"

#include <algorithm>

namespace rankrun::placement {

struct CoreGroup {
    Cores near;  ///< the cores near the group's GPUs, or all cores if none is near
    bool has_gpus = false;
    long ranks = 0;
    Cores pool;

    long size() const { return std::ssize(pool); }
    bool is_near(int core) const { return std::binary_search(near.begin(), near.end(), core); }
};

struct CorePools {
    std::vector<CoreGroup> groups;
    std::vector<std::pair<int, long>> positions;  ///< for each rank, its group and its index in that group
};

/// Returns the cores that have any of these CPUs, or all cores if none has.
Cores cores_near(const Machine& machine, const IdSet& cpus);

/// Groups the ranks and fills the pools. `near` has one entry per rank, and each rank should get at least
/// `least` cores. No core is in two pools. Among equally distant cores, those in `home` are taken first.
CorePools pool_cores(const Machine& machine, const std::vector<IdSet>& near, long least, const IdSet& home);

/// Returns the "home" cores of `gpus`, as indices into Machine::cores: the cores that they would get if the
/// machine were split among all its GPUs. A job that stays on them does not overlap with jobs on the other
/// GPUs. Returns an empty set if there are no other GPUs.
IdSet home_cores(const Machine& machine, const IdSet& gpus);

}  // namespace rankrun::placement
