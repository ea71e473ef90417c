// --requeue-on.
#pragma once

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Has Slurm run this batch job again, and says so; or says why not. `code` is what the job ended with.
void requeue_job(int code, const os::Environment& environment);

}  // namespace rankrun::launcher
