// The GPUs that a request may use: the machine's, narrowed by the inherited list, then by -g.
#pragma once

#include <rankrun/placement/plan.hpp>

namespace rankrun::placement {

struct UsableGpu {
    PlannedGpu shown;
    int gpu = -1;       ///< its place in Machine::gpus, or -1 if it is only a name
    std::string fault;  ///< why it must not be used now
};

struct UsableGpus {
    std::vector<UsableGpu> list;  ///< in dealing order, with the repeats of -g
    bool pci_order = false;       ///< the names are nvidia-smi indices, which CUDA must be told
    std::vector<std::string> warnings;

    int healthy() const;
};

UsableGpus usable_gpus(const Machine& machine, const Request& request);

/// The CPUs and memory near any of these places in the list.
Locality near_places(const Machine& machine, const UsableGpus& usable, const std::vector<int>& places);

}  // namespace rankrun::placement
