// Monitors GPU health through NVML. A check that a GPU does not support counts as unknown, never as
// unhealthy.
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
    int gpu = 0;  ///< the GPU's Gpu::index
    bool healthy = false;
    std::string reason;   ///< a clause such as "it reported Xid 79"; empty when healthy
    bool drains = false;  ///< running work may finish, but no new work should start on the GPU
    bool clears = false;  ///< the fault may end by itself, a few seconds after the GPU's processes have ended
};

/// An event that is worth reporting, but does not make the GPU unhealthy.
struct HealthNote {
    int gpu = 0;       ///< -1 for all of them
    std::string text;  ///< a clause such as "it reported Xid 63"
};

/// Checks the GPUs on construction, and monitors them from then on. Create it before the ranks start, so that
/// it misses no event. `host` must outlive it.
///
/// An unhealthy GPU becomes healthy again once it passes every check in two consecutive polls. A hardware Xid
/// or new ECC errors do not show in later checks, so after those the GPU must also have been reset, or have
/// had no more errors for `quarantine`. When a GPU that did not answer at discovery becomes healthy, its
/// entry in host.machine() is filled in.
///
/// A GPU cannot be reset while any process has it open. The monitor therefore closes a GPU that needs a
/// reset, and reopens it only briefly to check it, at intervals that grow to 30 seconds.
///
/// If NVML does not answer for a GPU, that GPU drains. It is asked again at intervals that grow to
/// `quarantine`.
class HealthMonitor {
public:
    using Clock = std::chrono::steady_clock;

    /// `gpus` holds the indices of the GPUs to monitor, usually from candidate_gpus().
    HealthMonitor(Host& host, const std::vector<int>& gpus,
                  Clock::duration quarantine = std::chrono::minutes(10));
    HealthMonitor(HealthMonitor&&) noexcept;
    HealthMonitor& operator=(HealthMonitor&&) noexcept;
    ~HealthMonitor();

    /// Returns false if there is no driver or no GPU to monitor. There is then no need to call poll().
    bool active() const;

    /// Returns the GPUs that are currently unhealthy, for Request::excluded. Before the first poll(), this is
    /// the result of the constructor's check.
    std::vector<GpuFault> faults() const;

    /// A routine poll trusts a GPU's events, and checks a quiet GPU only every 10 seconds.
    enum class Depth { routine, thorough };
    /// Returns the GPUs whose health has changed. Never waits for an event. Call it about once a second.
    std::vector<HealthChange> poll(Clock::time_point now = Clock::now(), Depth depth = Depth::routine);
    /// Returns the notes since the last call. The same note is never repeated for a GPU.
    std::vector<HealthNote> take_notes();

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Returns true for the Xids (NVIDIA driver error codes) after which nothing can keep running on the GPU.
/// Returns false for Xids that an application causes, and for unknown ones.
bool is_hardware_xid(std::uint64_t xid);

/// A GPU's current state. Values that NVML does not report are empty.
struct GpuStatus {
    std::optional<std::uint64_t> memory_total, memory_used;  ///< bytes
    std::optional<unsigned> utilization;                     ///< percent
    std::optional<unsigned> temperature;                     ///< degrees Celsius
    std::optional<bool> healthy;
    std::string reason;
    /// What lowers its clocks, such as "heat", or "". The power cap does not count, since any busy GPU meets
    /// it.
    std::string throttled_by;
};
GpuStatus gpu_status(const Host& host, int gpu);

struct GpuUse {
    std::optional<unsigned> utilization;  ///< percent
    /// Bytes used, by pid; even in a container, these are the host's pids.
    std::map<int, std::uint64_t> memory;
};
GpuUse gpu_use(const Host& host, int gpu);

}  // namespace rankrun::placement
