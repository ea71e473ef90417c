// --requeue-on: asks Slurm to run this batch job again, on other nodes than those that were bad.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Requeues the job, or prints why it cannot. `code` is the job's exit code.
void requeue_job(int code, const std::vector<std::string>& bad_nodes, const os::Environment& environment);

}  // namespace rankrun::launcher
