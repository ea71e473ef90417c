// Implements HealthMonitor and the GPU status queries. There are two kinds of fault:
//
//   - A persistent fault shows in every check until it is fixed: the GPU is lost, the driver asks for a
//     recovery action, or memory rows cannot be remapped.
//   - A transient fault (`passing` in the code) is seen only once: a hardware Xid, or new ECC errors. It is
//     remembered until there is evidence of a reset, or the quarantine ends.

#include <rankrun/placement/health.hpp>

#include "discovery/host_state.hpp"
#include "nvml/signs.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace rankrun::placement {
namespace {

using nvml::Checkup;
using nvml::Severity;
using nvml::Sign;

constexpr int passes_to_heal = 2;
constexpr int most_events_per_poll = 1024;  // a flood of Xids must not block the caller's loop
constexpr auto longest_between_polls = std::chrono::seconds(30);

const char* throttle_text(unsigned long long reasons) {
    if (reasons & (nvml::slowed_by_driver_for_heat | nvml::slowed_by_hardware_for_heat)) return "heat";
    if (reasons & nvml::slowed_by_power_brake) return "the power supply";
    return reasons & nvml::slowed_by_hardware ? "heat or the power supply" : "";
}

}  // namespace

struct HealthMonitor::State {
    struct WatchedGpu {
        int gpu = 0;
        Sign fault;  ///< the worst fault since the GPU was last healthy
        bool lost = false;
        std::optional<unsigned long long> ecc_errors;
        std::optional<Clock::time_point> quarantined_until;
        int passes = 0;
        /// When the GPU was closed to allow a reset, if it is closed, and when it was last checked.
        std::optional<Clock::time_point> released_at, looked_at;
        bool has_contained_error = false;
        /// The signs of an ECC error in this poll, and in the one before.
        std::string new_ecc_error, earlier_ecc_error;

        bool healthy() const { return fault.severity == Severity::none; }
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

    /// Drains the event queue, and returns the worst Xid of each watched GPU since the last call.
    std::vector<Sign> take_xids() {
        std::vector<Sign> worst(watched.size());
        for (int taken = 0; events && taken < most_events_per_poll; ++taken) {
            nvml::Event event{};
            if (host.driver->api.nvmlEventSetWait_v2(events, &event, 0) != nvml::success) break;
            if (event.type != nvml::event_xid) continue;
            Sign sign = nvml::sign_of_xid(event.data);
            // MIG confines such an error to its instance, and the driver ends the processes there itself.
            if (event.gpu_instance != nvml::no_instance && sign.severity > Severity::note)
                sign = {Severity::note, sign.text + " in one MIG instance"};
            for (size_t i = 0; i < watched.size(); ++i) {
                if (host.driver->device(watched[i].gpu) != event.device) continue;
                watched[i].has_contained_error |= event.data == nvml::contained_error_xid;
                note(watched[i].gpu, sign);
                if (event.data == nvml::double_bit_error_xid && sign.severity > Severity::note)
                    watched[i].new_ecc_error = sign.text;
                if (sign.severity > worst[i].severity) worst[i] = sign;
            }
        }
        return worst;
    }

    void note(int gpu, const Sign& sign) {
        if (sign.severity == Severity::note && noted.emplace(gpu, sign.text).second)
            notes.push_back({gpu, sign.text});
    }

    Checkup check(const WatchedGpu& one) const {
        const bool unknown = !host.machine.gpus[one.gpu].fault.empty();
        if (one.lost || unknown || one.released_at) {
            const nvml::Result opened = host.driver->reopen(one.gpu);
            if (opened != nvml::success) return {{Severity::fatal, nvml::fault_text(opened)}, true};
        }
        if (unknown) {
            std::string fault = host.driver->describe(one.gpu, false).fault;
            if (!fault.empty()) return {{Severity::fatal, std::move(fault)}, true};
        }
        return check_gpu(host.driver->api, host.driver->device(one.gpu));
    }

    void add_counted_error(WatchedGpu& one) {
        // The count covers all instances, also those of other jobs.
        if (host.machine.gpus[one.gpu].mig_enabled)
            return note(one.gpu, {Severity::note, "a MIG instance has new uncorrected ECC errors"});
        if (one.new_ecc_error.empty()) one.new_ecc_error = "it has new uncorrected ECC errors";
    }

    /// An error is contained if the driver has stopped only the process that it affected. The driver says so
    /// a moment after it has counted the error, so the error becomes fatal only at the next poll.
    static Sign judge_ecc_error(WatchedGpu& one, const Checkup& checkup) {
        const std::string earlier =
            std::exchange(one.earlier_ecc_error, std::exchange(one.new_ecc_error, {}));
        one.has_contained_error |= checkup.sign.severity == Severity::drain;
        if (!earlier.empty() && !one.has_contained_error) return {Severity::fatal, earlier};
        return one.earlier_ecc_error.empty() ? Sign() : Sign{Severity::drain, one.earlier_ecc_error};
    }

    void update(WatchedGpu& one, Sign passing, Clock::time_point now) {
        const Checkup checkup = check(one);
        note(one.gpu, checkup.sign);
        const bool counted = one.ecc_errors && checkup.ecc_errors;
        if (counted && *checkup.ecc_errors > *one.ecc_errors) add_counted_error(one);
        if (Sign sign = judge_ecc_error(one, checkup); sign.severity > passing.severity)
            passing = std::move(sign);
        const bool is_passing = passing.severity >= Severity::drain;
        // A reset ends the quarantine. Only a reset lowers the volatile ECC count, and a persistent fault
        // will need a reset before it goes away.
        if (checkup.is_fault() || (counted && *checkup.ecc_errors < *one.ecc_errors)) {
            one.quarantined_until.reset();
            one.passes = 0;
        }
        if (is_passing && !checkup.is_fault()) one.quarantined_until = now + quarantine;
        if (checkup.ecc_errors) one.ecc_errors = checkup.ecc_errors;
        one.lost |= checkup.lost;
        one.looked_at = now;

        if (is_passing || checkup.is_fault()) {
            const Sign& sign = passing.severity >= checkup.sign.severity ? passing : checkup.sign;
            if (sign.severity > one.fault.severity || (one.fault.clears && sign.severity == Severity::fatal))
                one.fault = sign;
            // Closing a GPU loses its events, among which may be the one that says that an error was
            // contained.
            const bool needs_reset = checkup.is_fault() ? !checkup.sign.clears : !checkup.names_action;
            if (!one.released_at && needs_reset && one.earlier_ecc_error.empty()) one.released_at = now;
            one.passes = 0;
            return;
        }
        if (one.healthy()) return;
        one.passes = std::min(one.passes + 1, passes_to_heal);
        if (one.passes < passes_to_heal || now < one.quarantined_until.value_or(now)) return;
        if (!host.machine.gpus[one.gpu].fault.empty()) host.read_gpu(one.gpu);
        one = {.gpu = one.gpu, .ecc_errors = one.ecc_errors};
        subscribe(one.gpu);
    }

    static bool is_due(const WatchedGpu& one, Clock::time_point now) {
        if (!one.released_at || !one.looked_at || one.passes == 1 || !one.earlier_ecc_error.empty())
            return true;
        return now - *one.looked_at >=
               std::min<Clock::duration>((*one.looked_at - *one.released_at) / 10, longest_between_polls);
    }

    /// Closes the GPUs that are waiting for a reset, if any of them is open.
    void let_go() {
        IdSet released;
        bool holds_one = false;
        for (const WatchedGpu& one : watched) {
            if (one.released_at) released.insert(one.gpu);
            holds_one |= one.released_at && host.driver->device(one.gpu);
        }
        if (!holds_one) return;
        const nvml::Api& api = host.driver->api;
        if (events) api.nvmlEventSetFree(events);
        host.driver->let_go_of(released);
        if (api.nvmlEventSetCreate(&events) != nvml::success) events = nullptr;
        for (const WatchedGpu& one : watched) subscribe(one.gpu);
    }

    Host::State& host;
    Clock::duration quarantine;
    nvml::EventSet events = nullptr;
    std::vector<WatchedGpu> watched;
    std::set<std::pair<int, std::string>> noted;
    std::vector<HealthNote> notes;
};

HealthMonitor::HealthMonitor(Host& host, const std::vector<int>& gpus, Clock::duration quarantine)
    : state_(std::make_unique<State>(host.state(), quarantine)) {
    const nvml::Driver* driver = host.state().driver.get();
    if (!driver || gpus.empty()) return;
    if (driver->api.nvmlEventSetCreate(&state_->events) != nvml::success) state_->events = nullptr;
    for (int gpu : gpus) {
        const std::string& fault = host.machine().gpus.at(gpu).fault;
        State::WatchedGpu one{gpu, {fault.empty() ? Severity::none : Severity::fatal, fault}, !fault.empty()};
        if (fault.empty()) {
            state_->subscribe(gpu);
            state_->update(one, {}, Clock::now());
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
        if (!one.healthy()) faults.push_back({one.gpu, one.fault.text, one.lost});
    }
    return faults;
}

std::vector<HealthChange> HealthMonitor::poll(Clock::time_point now) {
    std::vector<HealthChange> changes;
    const std::vector<Sign> xids = state_->take_xids();
    for (size_t i = 0; i < xids.size(); ++i) {
        State::WatchedGpu& one = state_->watched[i];
        const Sign before = one.fault;
        if (State::is_due(one, now)) state_->update(one, xids[i], now);
        if (one.fault.severity != before.severity || one.fault.clears != before.clears)
            changes.push_back({one.gpu, one.healthy(), one.fault.text, one.fault.severity == Severity::drain,
                               one.fault.clears});
    }
    state_->let_go();
    return changes;
}

std::vector<HealthNote> HealthMonitor::take_notes() {
    return std::exchange(state_->notes, {});
}

bool is_hardware_xid(std::uint64_t xid) {
    return nvml::sign_of_xid(xid).severity == Severity::fatal || xid == nvml::double_bit_error_xid;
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
    // If the monitor has closed the GPU, reopen it. The next poll closes it again.
    if (!host.state().driver->device(gpu)) host.state().driver->reopen(gpu);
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
    if (unsigned long long reasons = 0;
        api.nvmlDeviceGetCurrentClocksThrottleReasons(device, &reasons) == nvml::success) {
        status.throttled_by = throttle_text(reasons);
    }
    const Checkup checkup = check_gpu(api, device);
    status.reason = checkup.sign.text;
    if (checkup.answered || checkup.is_fault()) status.healthy = !checkup.is_fault();
    return status;
}

GpuUse gpu_use(const Host& host, int gpu) {
    GpuUse use;
    const nvml::Driver* driver = host.state().driver.get();
    if (!driver || !host.machine().gpus.at(gpu).fault.empty() || !driver->device(gpu)) return use;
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
