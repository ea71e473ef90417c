// Reads a GPU's current load, memory and temperature.
#include <rankrun/placement/health.hpp>

#include "discovery/host_state.hpp"
#include "nvml/signs.hpp"

namespace rankrun::placement {
namespace {

const char* throttle_text(unsigned long long reasons) {
    if (reasons & (nvml::slowed_by_driver_for_heat | nvml::slowed_by_hardware_for_heat)) return "heat";
    if (reasons & nvml::slowed_by_power_brake) return "the power supply";
    return reasons & nvml::slowed_by_hardware ? "heat or the power supply" : "";
}

}  // namespace

GpuStatus gpu_status(const Host& host, int gpu) {
    GpuStatus status{.reason = host.machine().gpus.at(gpu).fault};
    if (!status.reason.empty()) status.healthy = false;
    nvml::Driver* const driver = host.state().driver.get();
    if (!driver || !status.reason.empty()) return status;
    // If the monitor has closed the GPU, this opens it. The next poll closes it again.
    if (const auto answer = driver->about<nvml::ask::Status>(gpu)) {
        if (answer->memory) {
            status.memory_total = answer->memory->total;
            status.memory_used = answer->memory->used;
        }
        status.utilization = answer->utilization;
        status.temperature = answer->temperature;
        status.throttled_by = throttle_text(answer->throttle_reasons);
    }
    const nvml::Checkup checkup = check_gpu(*driver, host.machine().gpus[gpu]);
    status.reason = checkup.sign.text;
    if (checkup.answered || checkup.is_fault()) status.healthy = !checkup.is_fault();
    return status;
}

GpuUse gpu_use(const Host& host, int gpu) {
    Host::State& state = host.state();
    if (!state.driver || !state.machine.gpus.at(gpu).fault.empty() || state.awaiting_reset.contains(gpu))
        return {};
    const auto answer = state.driver->about<nvml::ask::Use>(gpu);
    if (!answer) return {};
    GpuUse use{answer->utilization};
    for (const nvml::ProcessInfo& user : answer->processes) {
        if (user.memory != ~0ULL) use.memory[static_cast<int>(user.pid)] += user.memory;
    }
    return use;
}

}  // namespace rankrun::placement
