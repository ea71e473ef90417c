// GPU health through NVML. "Not supported" means unknown, never unhealthy.
#pragma once

#include <rankrun/placement/host.hpp>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::placement {

struct HealthChange {
    int gpu = 0;  ///< Gpu::index
    bool healthy = false;
    std::string reason;   ///< a clause such as "it reported Xid 79"; empty when healthy
    bool drains = false;  ///< what runs on it may finish, but nothing new should start
};

/// A sign that is worth knowing of, and does not count against the GPU.
struct HealthNote {
    int gpu = 0;
    std::string text;  ///< a clause
};

/// Checks GPUs when it is made, and watches them from then on. Make it before the ranks start, so that it
/// misses no event. `host` must outlive it.
///
/// A GPU heals once it passes every check in two polls in a row. After a hardware Xid or new ECC errors,
/// which leave no lasting sign, it must also have been reset, or have stayed quiet for `quarantine`.
/// When a GPU that did not answer at discovery heals, its entry in host.machine() is filled in.
///
/// A reset fails while any process has the GPU open. So one that needs a reset is let go of, and is opened
/// only for a moment, ever less often, down to twice a minute.
class HealthMonitor {
public:
    using Clock = std::chrono::steady_clock;

    /// `gpus` is usually candidate_gpus().
    HealthMonitor(Host& host, const std::vector<int>& gpus,
                  Clock::duration quarantine = std::chrono::minutes(10));
    HealthMonitor(HealthMonitor&&) noexcept;
    HealthMonitor& operator=(HealthMonitor&&) noexcept;
    ~HealthMonitor();

    /// False if there is no driver or no GPU to watch; poll() then need not be called.
    bool active() const;

    /// The GPUs that are unhealthy now, for Request::excluded. Before any poll, the pre-launch check.
    std::vector<GpuFault> faults() const;

    /// Never waits for an event. Meant to be called about once a second.
    std::vector<HealthChange> poll(Clock::time_point now = Clock::now());
    /// Those since the last call. Each is given once.
    std::vector<HealthNote> take_notes();

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// True for the Xids after which nothing can go on running on the GPU, false for an application's own and for
/// unknown ones.
bool is_hardware_xid(std::uint64_t xid);

/// A GPU's state at this moment. What NVML does not say is left empty.
struct GpuStatus {
    std::optional<std::uint64_t> memory_total, memory_used;  ///< bytes
    std::optional<unsigned> utilization;                     ///< percent
    std::optional<unsigned> temperature;                     ///< degrees Celsius
    std::optional<bool> healthy;
    std::string reason;
};
GpuStatus gpu_status(const Host& host, int gpu);

struct GpuUse {
    std::optional<unsigned> utilization;  ///< percent
    std::map<int, std::uint64_t> memory;  ///< bytes, by pid; in a container, those are the host's pids
};
GpuUse gpu_use(const Host& host, int gpu);

}  // namespace rankrun::placement
