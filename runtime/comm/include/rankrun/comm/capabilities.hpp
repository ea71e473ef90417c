// Reports what this build of the library can do on this host. These functions work outside a job.
#pragma once

#include <string>
#include <vector>

#include "rankrun/comm/device.hpp"

namespace rankrun {

struct BuildInfo {
    std::string version;
    std::string ucx_version;  ///< the version of the UCX library that is loaded
    bool cuda = false;        ///< whether the library was built with the CUDA Toolkit
};
BuildInfo build_info();

/// Returns why this process cannot use CUDA memory, or "" if it can.
std::string cuda_problem();

struct Capabilities {
    std::vector<std::string> transports;  ///< UCX's transports as TRANSPORT/DEVICE, with a job's settings
    bool ucx_cuda = false;                ///< whether UCX can transfer device memory itself
    std::vector<Device> devices;
};
Capabilities probe_capabilities();

}  // namespace rankrun
