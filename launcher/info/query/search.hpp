// Finds the user's running jobs. The search covers the admin sockets on this host, the other hosts that their
// greetings point to, and Slurm.
#pragma once

#include <memory>

#include "info/query/line.hpp"

namespace rankrun::info {

struct FoundJob {
    launcher::admin::JobInfo info;
    std::shared_ptr<Line> line;  ///< all jobs on one host share a relay's connection
};

struct Search {
    std::vector<FoundJob> jobs;  ///< oldest first
    std::vector<std::string> notes;
};

/// Returns the jobs that `wanted` names, by rankrun's id or Slurm's. If `wanted` is empty, returns all jobs.
Search find_jobs(const std::string& wanted);
/// Like find_jobs(), but throws Error unless exactly one job matches.
FoundJob find_job(const std::string& wanted);

/// Runs the relay. It sends a greeting that lists this host's jobs, and then connects its stdin and stdout to
/// the admin socket of the job that the client asks for.
int run_relay();

}  // namespace rankrun::info
