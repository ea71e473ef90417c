// Finds NVIDIA's GPUs, and opens as few of them as the request allows.
#pragma once

#include "discovery/host_state.hpp"

namespace rankrun::placement {

/// Fills in the GPUs and their links in `host.machine`, from `host.driver`.
void find_nvidia_gpus(Host::State& host);

/// Asks the driver about one GPU, and fills in its entry in `host.machine`. Returns false if this process may
/// not open it.
bool read_nvidia_gpu(Host::State& host, int gpu);

/// Returns how many of the devices in `folder` whose names are `prefix` and a number this process may use,
/// and nothing if there is no such device. It opens none of them.
std::optional<int> count_allowed_devices(const std::string& folder, std::string_view prefix);

}  // namespace rankrun::placement
