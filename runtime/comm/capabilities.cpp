#include "rankrun/comm/capabilities.hpp"

#include "cuda/driver.hpp"
#include "ucx/context.hpp"

namespace rankrun {

BuildInfo build_info() {
    return {RANKRUN_VERSION, ucp_get_version_string(), comm::cuda::is_built_in()};
}

std::string cuda_problem() {
    return comm::cuda::problem();
}

Capabilities probe_capabilities() {
    Capabilities found;
    for (int ordinal = 0; ordinal < comm::cuda::device_count(); ++ordinal) {
        found.devices.push_back(comm::cuda::describe(ordinal));
    }
    const comm::Context context;
    found.transports = context.transports();
    found.ucx_cuda = context.moves_cuda_memory();
    return found;
}

}  // namespace rankrun
