// Finding the user's running jobs: at the doors on this host, behind those that point to another, and through
// Slurm.
#pragma once

#include <memory>

#include "info/query/line.hpp"

namespace rankrun::info {

struct FoundJob {
    launcher::admin::JobInfo info;
    std::shared_ptr<Line> line;  ///< a relay's serves all the jobs on its host
};

struct Search {
    std::vector<FoundJob> jobs;  ///< the oldest first
    std::vector<std::string> notes;
};

/// Those that `wanted` names, which is rankrun's id or Slurm's; all if it is empty.
Search find_jobs(const std::string& wanted);
/// Throws unless there is exactly one.
FoundJob find_job(const std::string& wanted);

/// The relay: greets with this host's jobs, and then joins its stdin and stdout to the door of the one asked
/// for.
int run_relay();

}  // namespace rankrun::info
