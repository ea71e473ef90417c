// All that planning knows of a GPU's maker: how its runtime is told which GPUs to show.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "plan/gpu_lists.hpp"

namespace rankrun::placement {

/// What the inherited variables allow.
struct AllowedList {
    std::string text;  ///< "CUDA_VISIBLE_DEVICES=0,1", for messages
    VisibleDevices visible;
    bool in_machine_order = false;  ///< its indices are Gpu::index, even among unlike GPUs
};

struct VendorRules {
    const char* maker;
    const char* runtime;
    const char* variable;
    const char* order_variable;  ///< if the runtime must be told to count in PCI order; else null
    std::optional<AllowedList> (*allowed)(const Request&);  ///< nothing if all are
    Variables (*show)(const Request&, const std::vector<std::string>& names);
};

const VendorRules& rules_of(Vendor vendor);

}  // namespace rankrun::placement
