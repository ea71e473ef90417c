// Looking at this process's real surroundings.
#pragma once

#include "ranks/placer.hpp"
#include "start/context.hpp"

namespace rankrun::launcher {

/// Variables that describe a step which this process is no part of are left out.
Surroundings current_surroundings();

/// It narrows the GPUs where Slurm has set no CUDA_VISIBLE_DEVICES, and yet allows this process fewer than
/// the driver shows, perhaps none. `environment` must outlive it.
AllowedGpus gpus_allowed_by_slurm(const os::Environment& environment);

}  // namespace rankrun::launcher
