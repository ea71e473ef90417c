// Faults are of two kinds. A standing one (lost, recovery asked for, rows that cannot be remapped) shows in
// every check until it is cured. A passing one (a hardware Xid, new ECC errors) is seen once, so it is
// remembered until there is a sign of a reset, or the quarantine is over.

#include <rankrun/placement/health.hpp>

#include "discovery/host_state.hpp"

#include <algorithm>
#include <array>

namespace rankrun::placement {
namespace {

constexpr int passes_to_heal = 2;
constexpr int most_events_per_poll = 1024;  // a storm of Xids must not hold up the caller's loop

struct Checkup {
    std::string fault;  ///< a standing one
    bool lost = false;
    bool answered = false;  ///< at least one check is supported
    std::optional<unsigned long long> ecc_errors;
};

Checkup check_gpu(const nvml::Api& api, nvml::Device device) {
    nvml::FieldValue recovery{nvml::field_recovery_action};
    unsigned long long ecc = 0;
    unsigned corrected = 0, uncorrected = 0, pending = 0, remap_failed = 0;
    const nvml::Result fields = api.nvmlDeviceGetFieldValues(device, 1, &recovery);
    const std::array results{
        fields == nvml::success ? recovery.result : fields,
        api.nvmlDeviceGetTotalEccErrors(device, nvml::ecc_uncorrected, nvml::ecc_volatile, &ecc),
        api.nvmlDeviceGetRemappedRows(device, &corrected, &uncorrected, &pending, &remap_failed)};
    const auto count = [&](nvml::Result result) {
        return std::count(results.begin(), results.end(), result);
    };
    const auto action = recovery.type == nvml::value_unsigned ? recovery.value.narrow : recovery.value.wide;

    Checkup checkup{.answered = count(nvml::success) > 0};
    if (results[1] == nvml::success) checkup.ecc_errors = ecc;
    // Some drivers say "unknown error" of a lost GPU; one such answer alone proves nothing.
    checkup.lost = count(nvml::gpu_is_lost) > 0 || count(nvml::unknown_error) == std::ssize(results);
    if (checkup.lost) {
        checkup.fault = nvml::fault_text(count(nvml::gpu_is_lost) ? nvml::gpu_is_lost : nvml::unknown_error);
    } else if (results[2] == nvml::success && remap_failed) {
        checkup.fault = "its memory has bad rows that cannot be remapped";
    } else if (results[0] == nvml::success && action == nvml::recovery_reboot) {
        checkup.fault = "it needs a reboot of the node";
    } else if ((results[0] == nvml::success && action != nvml::recovery_none) ||
               count(nvml::reset_required)) {
        checkup.fault = nvml::fault_text(nvml::reset_required);
    }
    return checkup;
}

}  // namespace

struct HealthMonitor::State {
    struct WatchedGpu {
        int gpu = 0;
        std::string reason;  ///< empty while healthy
        bool lost = false;
        std::optional<unsigned long long> ecc_errors;
        std::optional<Clock::time_point> quarantined_until;
        int passes = 0;
    };

    State(Host::State& discovered, Clock::duration period) : host(discovered), quarantine(period) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
        if (events) host.driver->api.nvmlEventSetFree(events);
    }

    void subscribe(int gpu) const {
        const nvml::Api& api = host.driver->api;
        const nvml::Device device = host.driver->device(gpu);
        unsigned long long supported = 0;
        if (events && device && api.nvmlDeviceGetSupportedEventTypes(device, &supported) == nvml::success &&
            (supported & nvml::event_xid)) {
            api.nvmlDeviceRegisterEvents(device, nvml::event_xid, events);
        }
    }

    /// The first hardware Xid of each watched GPU since the last call, or 0.
    std::vector<unsigned long long> take_xids() const {
        std::vector<unsigned long long> xids(watched.size());
        for (int taken = 0; events && taken < most_events_per_poll; ++taken) {
            nvml::Event event{};
            if (host.driver->api.nvmlEventSetWait_v2(events, &event, 0) != nvml::success) break;
            if (event.type != nvml::event_xid || !is_hardware_xid(event.data)) continue;
            for (size_t i = 0; i < watched.size(); ++i) {
                if (host.driver->device(watched[i].gpu) == event.device && xids[i] == 0) xids[i] = event.data;
            }
        }
        return xids;
    }

    Checkup check(const WatchedGpu& one) const {
        const bool unknown = !host.machine.gpus[one.gpu].fault.empty();
        if (one.lost || unknown) {
            const nvml::Result opened = host.driver->reopen(one.gpu);
            if (opened != nvml::success) return {nvml::fault_text(opened), true};
        }
        if (unknown) {
            std::string fault = host.driver->describe(one.gpu, false).fault;
            if (!fault.empty()) return {std::move(fault), true};
        }
        return check_gpu(host.driver->api, host.driver->device(one.gpu));
    }

    void update(WatchedGpu& one, unsigned long long xid, Clock::time_point now) {
        const Checkup checkup = check(one);
        const bool counted = one.ecc_errors && checkup.ecc_errors;
        std::string passing;
        if (xid != 0) {
            passing = "it reported Xid " + std::to_string(xid);
        } else if (counted && *checkup.ecc_errors > *one.ecc_errors) {
            passing = "it has new uncorrected ECC errors";
        }
        // Only a reset lowers the volatile count, and only a reset will end a standing fault.
        if (!checkup.fault.empty() || (counted && *checkup.ecc_errors < *one.ecc_errors)) {
            one.quarantined_until.reset();
            one.passes = 0;
        }
        if (!passing.empty() && checkup.fault.empty()) one.quarantined_until = now + quarantine;
        if (checkup.ecc_errors) one.ecc_errors = checkup.ecc_errors;
        one.lost |= checkup.lost;

        if (!passing.empty() || !checkup.fault.empty()) {
            if (one.reason.empty()) one.reason = passing.empty() ? checkup.fault : passing;
            one.passes = 0;
            return;
        }
        if (one.reason.empty()) return;
        one.passes = std::min(one.passes + 1, passes_to_heal);
        if (one.passes < passes_to_heal || now < one.quarantined_until.value_or(now)) return;
        if (!host.machine.gpus[one.gpu].fault.empty()) host.read_gpu(one.gpu);
        one = {.gpu = one.gpu, .ecc_errors = one.ecc_errors};
        subscribe(one.gpu);
    }

    Host::State& host;
    Clock::duration quarantine;
    nvml::EventSet events = nullptr;
    std::vector<WatchedGpu> watched;
};

HealthMonitor::HealthMonitor(Host& host, const std::vector<int>& gpus, Clock::duration quarantine)
    : state_(std::make_unique<State>(host.state(), quarantine)) {
    const nvml::Driver* driver = host.state().driver.get();
    if (!driver || gpus.empty()) return;
    if (driver->api.nvmlEventSetCreate(&state_->events) != nvml::success) state_->events = nullptr;
    for (int gpu : gpus) {
        const std::string& fault = host.machine().gpus.at(gpu).fault;
        State::WatchedGpu one{gpu, fault, !fault.empty()};
        if (fault.empty()) {
            state_->subscribe(gpu);
            state_->update(one, 0, Clock::now());
        }
        state_->watched.push_back(std::move(one));
    }
}

HealthMonitor::HealthMonitor(HealthMonitor&&) noexcept = default;
HealthMonitor& HealthMonitor::operator=(HealthMonitor&&) noexcept = default;
HealthMonitor::~HealthMonitor() = default;

bool HealthMonitor::active() const {
    return !state_->watched.empty();
}

std::vector<GpuFault> HealthMonitor::faults() const {
    std::vector<GpuFault> faults;
    for (const State::WatchedGpu& one : state_->watched) {
        if (!one.reason.empty()) faults.push_back({one.gpu, one.reason, one.lost});
    }
    return faults;
}

std::vector<HealthChange> HealthMonitor::poll(Clock::time_point now) {
    std::vector<HealthChange> changes;
    const std::vector<unsigned long long> xids = state_->take_xids();
    for (size_t i = 0; i < xids.size(); ++i) {
        State::WatchedGpu& one = state_->watched[i];
        const bool was_healthy = one.reason.empty();
        state_->update(one, xids[i], now);
        if (one.reason.empty() != was_healthy) changes.push_back({one.gpu, !was_healthy, one.reason});
    }
    return changes;
}

bool is_hardware_xid(std::uint64_t xid) {
    // Double-bit ECC, microcontroller halt, failed remap, NVLink, off the bus, uncontained ECC, GSP (two),
    // unrecovered ECC.
    constexpr std::array<std::uint64_t, 9> hardware{48, 62, 64, 74, 79, 95, 119, 120, 140};
    return std::find(hardware.begin(), hardware.end(), xid) != hardware.end();
}

GpuStatus gpu_status(const Host& host, int gpu) {
    GpuStatus status;
    status.reason = host.machine().gpus.at(gpu).fault;
    if (!status.reason.empty()) {
        status.healthy = false;
        return status;
    }
    if (!host.state().driver) return status;
    const nvml::Api& api = host.state().driver->api;
    const nvml::Device device = host.state().driver->device(gpu);
    if (nvml::Memory memory{}; api.nvmlDeviceGetMemoryInfo(device, &memory) == nvml::success) {
        status.memory_total = memory.total;
        status.memory_used = memory.used;
    }
    if (nvml::Utilization use{}; api.nvmlDeviceGetUtilizationRates(device, &use) == nvml::success) {
        status.utilization = use.gpu;
    }
    if (unsigned degrees = 0;
        api.nvmlDeviceGetTemperature(device, nvml::die_temperature, &degrees) == nvml::success) {
        status.temperature = degrees;
    }
    const Checkup checkup = check_gpu(api, device);
    status.reason = checkup.fault;
    if (checkup.answered || !checkup.fault.empty()) status.healthy = checkup.fault.empty();
    return status;
}

GpuUse gpu_use(const Host& host, int gpu) {
    GpuUse use;
    const nvml::Driver* driver = host.state().driver.get();
    if (!driver || !host.machine().gpus.at(gpu).fault.empty()) return use;
    const nvml::Device device = driver->device(gpu);
    if (nvml::Utilization rates{};
        driver->api.nvmlDeviceGetUtilizationRates(device, &rates) == nvml::success) {
        use.utilization = rates.gpu;
    }
    unsigned count = 1024;
    std::vector<nvml::ProcessInfo> users(count);
    if (driver->api.nvmlDeviceGetComputeRunningProcesses_v3(device, &count, users.data()) != nvml::success)
        count = 0;
    users.resize(count);
    for (const nvml::ProcessInfo& user : users) {
        if (user.memory != ~0ULL) use.memory[static_cast<int>(user.pid)] += user.memory;
    }
    return use;
}

}  // namespace rankrun::placement
