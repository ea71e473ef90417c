// The parts of a machine as mpirun's flags name them: sockets, NUMA nodes, caches, cores and hardware
// threads.
#pragma once

#include <rankrun/placement/machine.hpp>

#include "job/mapping.hpp"

namespace rankrun::launcher {

/// The CPUs of each of some parts.
using Parts = std::vector<placement::IdSet>;

/// Returns the machine's parts at `level`, in hwloc's order. There are none for a cache that it lacks.
Parts parts_at(const placement::Machine& machine, Level level);
Parts touching(const Parts& parts, const placement::IdSet& cpus);
/// Returns the parts whose indices are in `list`, such as "0,2-3" or "*". Throws Error, with `kind` as the
/// name of a part, if one does not exist.
Parts numbered(const Parts& parts, const std::string& list, const char* kind);
placement::IdSet all_of(const Parts& parts);

}  // namespace rankrun::launcher
