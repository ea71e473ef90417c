// What the driver says about a GPU, for those who look at a running job.
#pragma once

#include <rankrun/placement/health.hpp>

namespace rankrun::launcher {

struct GpuReport {
    placement::GpuStatus status;
    placement::GpuUse use;
    placement::IdSet near_cpus;

    static GpuReport of(const placement::Host& host, int gpu) {
        return {placement::gpu_status(host, gpu), placement::gpu_use(host, gpu),
                host.machine().gpus.at(static_cast<std::size_t>(gpu)).near.cpus};
    }
};

using GpuReports = std::map<int, GpuReport>;  ///< by the GPU's number

}  // namespace rankrun::launcher
