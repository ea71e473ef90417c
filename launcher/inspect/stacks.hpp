// Finds out where a launcher's ranks are, by sampling the stack of each rank's working process a few times.
#pragma once

#include <sys/types.h>

#include "job/queries.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

struct RunningRank {
    ProcId id;
    pid_t pid = 0;
    std::string fence;  ///< the fence that the rank is waiting in, if the launcher knows of one
};

/// Returns one group for each rank, and notes on what could not be inspected. It blocks, usually for under a
/// second.
QueryResult sample_stacks(const std::vector<RunningRank>& ranks, const std::string& host,
                          const os::Environment& environment);

/// Returns why this host's settings forbid tracing, or "" if they allow it.
std::string why_no_tracing();

}  // namespace rankrun::launcher
