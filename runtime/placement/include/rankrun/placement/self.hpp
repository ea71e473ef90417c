// Placement for a process that rankrun did not start.
//
// `gpu` is an nvidia-smi index or a UUID, as for -g, and must lie within CUDA_VISIBLE_DEVICES.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::placement {

/// Binds the calling thread, and so the threads that it starts later, to the allowed cores and the memory
/// near a GPU, and narrows CUDA_VISIBLE_DEVICES to it. Call it before CUDA and other threads start.
/// Throws PlacementError if the GPU cannot be used or a binding is refused, except for the default memory
/// preference, which is skipped.
RankPlan bind_to_gpu(std::string_view gpu, BindTo bind = {});

/// The same, but it changes no variable.
RankPlan bind_near_gpu(std::string_view gpu, BindTo bind = {});

/// What those two would do.
RankPlan plan_for_gpu(std::string_view gpu, BindTo bind = {});

struct Verdict {
    std::vector<std::string> problems;
    bool ok() const { return problems.empty(); }
};

/// Checks that the calling thread can see the GPU, runs only on cores near it, and has no memory policy that
/// points away from it.
Verdict verify_binding(std::string_view gpu);

}  // namespace rankrun::placement
