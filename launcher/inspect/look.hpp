// Answers the queries that inspect ranks, for the ranks on this host. Both a launcher and rankrun-info's
// probe for other launchers' jobs call this.
#pragma once

#include <functional>

#include "inspect/rank_processes.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// `query` is of the kind `ranks`, `motion` or `stacks`. This blocks for about the query's length. An error
/// becomes a note.
QueryResult inspect_ranks(const std::vector<RankProcesses>& ranks, const Query& query,
                          const std::function<GpuReports()>& ask_gpus, const os::Environment& environment);

/// Returns why this host's settings forbid a launcher to trace its ranks, or "" if they allow it.
std::string why_no_tracing();

}  // namespace rankrun::launcher
