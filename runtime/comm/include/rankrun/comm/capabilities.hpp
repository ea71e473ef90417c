// What this build of the library can do on this host. None of it needs a job.
#pragma once

#include <string>
#include <vector>

#include "rankrun/comm/device.hpp"

namespace rankrun {

struct BuildInfo {
    std::string version;
    std::string ucx_version;  ///< of the library that is loaded
    bool cuda = false;        ///< built with the CUDA Toolkit
};
BuildInfo build_info();

/// Why this process cannot use CUDA memory, or "" if it can.
std::string cuda_problem();

struct Capabilities {
    std::vector<std::string> transports;  ///< TRANSPORT/DEVICE, under the settings that a job would use
    bool ucx_cuda = false;                ///< UCX moves device memory itself
    std::vector<Device> devices;
};
Capabilities probe_capabilities();

}  // namespace rankrun
