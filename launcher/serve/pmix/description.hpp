// What the PMIx library is told about a job.
#pragma once

#include "serve/pmix/info.hpp"
#include "serve/pmix/server.hpp"

namespace rankrun::launcher {

/// `folder` is where the ranks' MPI may keep files, and `topology` the server's hwloc_topology_t.
PmixInfo describe_job(const PmixJob& job, const std::string& folder, void* topology);

}  // namespace rankrun::launcher
