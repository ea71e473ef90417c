// The GPUs that a request may use: the machine's GPUs, narrowed by the inherited variables and then by -g.
#pragma once

#include <rankrun/placement/plan.hpp>

namespace rankrun::placement {

struct UsableGpu {
    PlannedGpu shown;
    int gpu = -1;       ///< its index in Machine::gpus, or -1 if only its name is known
    std::string fault;  ///< why it must not be used; empty if it is healthy
};

struct UsableGpus {
    std::vector<UsableGpu> list;  ///< in the order of assignment, including the repeats of -g
    bool pci_order = false;       ///< the names are nvidia-smi indices, so CUDA_DEVICE_ORDER must be set
    std::vector<std::string> warnings;

    int healthy() const;
};

UsableGpus usable_gpus(const Machine& machine, const Request& request);

/// Returns the CPUs and NUMA nodes near any of these GPUs. `places` holds indices into UsableGpus::list.
Locality near_places(const Machine& machine, const UsableGpus& usable, const std::vector<int>& places);

}  // namespace rankrun::placement
