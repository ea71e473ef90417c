// Slurm sends the signal of `sbatch --signal` only to a job's steps, unless the option has "B:". The job's
// record does not show that option, so this looks for signs of it.
#pragma once

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Whether the batch job is likely to have its steps warned. `script` is the file that was submitted. A job
/// that `requeues` is taken to expect a warning, unless its script shows that the batch shell gets it.
bool warns_steps(const std::string& script, const os::Environment& environment, bool requeues);

}  // namespace rankrun::launcher
