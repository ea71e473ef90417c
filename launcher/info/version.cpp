#include "info/version.hpp"

#include <event2/event.h>
#include <fmt/core.h>
#include <hwloc.h>
#include <pmix.h>

namespace rankrun::launcher {

std::string pmix_version() {
    const std::string version = PMIx_Get_version();
    return version.substr(0, version.find(" ("));
}

std::string version_text() {
    return fmt::format(
        "rankrun {}\n"
        "PMIx server: {}\n"
        "PMI-1 server: built in, with PMI-2\n"
        "hwloc: {}\n"
        "libevent: {}\n"
        "NVML: opened at run time\n"
        "UCX, for the library: {}\n"
        "CUDA memory, for the library: {}\n",
        RANKRUN_VERSION, pmix_version(), HWLOC_VERSION, event_get_version(), RANKRUN_UCX_FEATURE,
        RANKRUN_CUDA_FEATURE);
}

}  // namespace rankrun::launcher
