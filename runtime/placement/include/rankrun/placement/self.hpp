// Lets a process that rankrun did not start bind itself near a GPU.
//
// In all functions, `gpu` is an nvidia-smi index or a UUID, as for -g. CUDA_VISIBLE_DEVICES must allow that
// GPU.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::placement {

/// Binds the calling thread to the allowed cores and the memory near a GPU, and narrows CUDA_VISIBLE_DEVICES
/// to that GPU. Threads that it starts later inherit the binding. Call it before CUDA or any other thread
/// starts.
///
/// Throws PlacementError if the GPU cannot be used or the kernel refuses a binding. The exception is the
/// default memory preference, which is skipped if it is refused.
RankPlan bind_to_gpu(std::string_view gpu, BindTo bind = {});

/// Like bind_to_gpu(), but changes no environment variable.
RankPlan bind_near_gpu(std::string_view gpu, BindTo bind = {});

/// Returns the plan that bind_to_gpu() and bind_near_gpu() would apply, without applying it.
RankPlan plan_for_gpu(std::string_view gpu, BindTo bind = {});

struct Verdict {
    std::vector<std::string> problems;
    bool ok() const { return problems.empty(); }
};

/// Checks that the calling thread can see the GPU, runs only on cores near it, and has no memory policy that
/// names NUMA nodes far from it.
Verdict verify_binding(std::string_view gpu);

}  // namespace rankrun::placement
