// Builds the description of a job that is registered with the PMIx library.
#pragma once

#include "serve/pmix/info.hpp"
#include "serve/pmix/server.hpp"

namespace rankrun::launcher {

/// `folder` is where the ranks' MPI library may keep files. `topology` is the server's hwloc_topology_t.
PmixInfo describe_job(const PmixJob& job, const std::string& folder, void* topology);

}  // namespace rankrun::launcher
