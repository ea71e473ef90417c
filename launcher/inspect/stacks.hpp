// Where a launcher's ranks are: each is sampled a few times, in the process that works.
#pragma once

#include <sys/types.h>

#include "job/queries.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

struct RunningRank {
    ProcId id;
    pid_t pid = 0;
    std::string fence;  ///< the one that it waits in, if the launcher knows of one
};

/// A group for each rank, and notes on what could not be seen. It blocks, usually for under a second.
QueryResult sample_stacks(const std::vector<RunningRank>& ranks, const std::string& host,
                          const os::Environment& environment);

/// Why this host lets no process be traced; empty if its settings do.
std::string why_no_tracing();

}  // namespace rankrun::launcher
