// Looking at this process's real surroundings.
#pragma once

#include "context/context.hpp"

namespace rankrun::launcher {

/// Variables that describe a step which this process is no part of are left out.
Surroundings current_surroundings();

/// The value for CUDA_VISIBLE_DEVICES where Slurm has set none, and yet allows this process fewer than the
/// `seen` GPUs that the driver shows: "" for no GPU. Nothing if all may be used, or if Slurm does not manage
/// them.
std::optional<std::string> gpus_allowed_by_slurm(const os::Environment& environment, int seen);

}  // namespace rankrun::launcher
