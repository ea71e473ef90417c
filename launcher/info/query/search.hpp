// Finds the user's running jobs. The search covers the admin sockets and the processes on this host, the
// other hosts that the sockets' greetings point to, and Slurm.
#pragma once

#include "info/query/found_job.hpp"

namespace rankrun::info {

/// The job that the user has asked for. If both fields are empty, any job will do.
struct Wanted {
    std::string id;  ///< rankrun's or Slurm's
    pid_t pid = 0;   ///< for the ranks below this process
};

struct Search {
    std::vector<FoundJob> jobs;  ///< oldest first
    std::vector<std::string> notes;
};

/// Returns the jobs whose launchers run on this host.
Search find_local_launchers();
/// Returns the jobs that `wanted` names. They may be connected to only some of their hosts.
Search find_jobs(const Wanted& wanted);

class NoSuchJob : public Error {
    using Error::Error;
};

/// Returns the one job that `wanted` names, connected to all of its hosts. Throws NoSuchJob if there is none,
/// and Error if there are several.
FoundJob find_job(const Wanted& wanted);

}  // namespace rankrun::info
