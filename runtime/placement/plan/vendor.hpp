// Everything in planning that depends on the GPU vendor: the variables that tell its runtime which GPUs are
// visible.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "plan/gpu_lists.hpp"

namespace rankrun::placement {

/// The GPUs that the inherited variables allow.
struct AllowedList {
    std::string text;  ///< for messages, such as "CUDA_VISIBLE_DEVICES=0,1"
    VisibleDevices visible;
    bool in_machine_order = false;  ///< the indices are Gpu::index values, even if the GPU models differ
};

struct VendorRules {
    const char* maker;
    const char* runtime;
    const char* variable;
    const char* order_variable;  ///< the variable that selects PCI order; null if none is needed
    std::optional<AllowedList> (*allowed)(const Request&);  ///< returns nothing if all GPUs are allowed
    Variables (*show)(const Request&, const std::vector<std::string>& names);
};

const VendorRules& rules_of(Vendor vendor);

}  // namespace rankrun::placement
