// --requeue-on: asks Slurm to run this batch job again, on other nodes than those that were bad.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Requeues the job, or prints why it cannot. `code` is the job's exit code. A job that `needs_other_nodes`
/// is requeued only if a bad node can be excluded.
void requeue_job(int code, const std::vector<std::string>& bad_nodes, const os::Environment& environment,
                 bool needs_other_nodes = false);

}  // namespace rankrun::launcher
