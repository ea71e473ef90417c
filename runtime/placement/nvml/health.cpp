// Implements HealthMonitor. There are two kinds of fault:
//
//   - A persistent fault shows in every check until it is fixed: the GPU is lost, the driver asks for a
//     recovery action, or memory rows cannot be remapped.
//   - A transient fault (`passing` in the code) is seen only once: a hardware Xid, or new ECC errors. It is
//     remembered until there is evidence of a reset, or the quarantine ends.
//
// A check takes the driver's locks, which can delay the ranks' own calls. So a healthy GPU that sends events
// is checked only after an event, and otherwise rarely, in case an event has gone missing.

#include <rankrun/placement/health.hpp>

#include "discovery/nvidia.hpp"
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
constexpr auto between_routine_checks = std::chrono::seconds(10);
constexpr auto longest_between_polls = std::chrono::seconds(30);
constexpr auto first_retry = std::chrono::seconds(5);
// How far apart an ECC error and the driver's word that it is contained can be.
constexpr auto containment_window = std::chrono::seconds(5);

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
        std::optional<Clock::time_point> silent_since;  ///< set while NVML does not answer for it
        Clock::time_point contained_until;
        /// The signs of an ECC error in this poll, and in the one before.
        std::string new_ecc_error, earlier_ecc_error;

        bool healthy() const { return fault.severity == Severity::none; }
    };

    State(Host::State& discovered, Clock::duration period) : host(discovered), quarantine(period) {}

    struct Heard {
        Sign worst_xid;
        bool needs_check = false;
    };

    /// Returns what the events since the last call say about one GPU.
    Heard take_events(WatchedGpu& one, const nvml::Driver::News& news, Clock::time_point now) {
        Heard heard{.needs_check = !news.reporting.contains(one.gpu)};
        for (const auto& event : news.events) {
            if (static_cast<int>(event.gpu) != one.gpu) continue;
            heard.needs_check = true;
            if (!event.xid) continue;
            const Sign sign = nvml::sign_of_xid(
                *event.xid, event.in_one_instance && host.machine.gpus[one.gpu].mig_enabled);
            if (event.xid == nvml::contained_error_xid) one.contained_until = now + containment_window;
            note(one.gpu, sign);
            if (event.xid == nvml::double_bit_error_xid && sign.severity > Severity::note)
                one.new_ecc_error = sign.text;
            if (sign.severity > heard.worst_xid.severity) heard.worst_xid = sign;
        }
        return heard;
    }

    void note(int gpu, const Sign& sign) {
        if (sign.severity == Severity::note && noted.emplace(gpu, sign.text).second)
            notes.push_back({gpu, sign.text});
    }

    Checkup check(WatchedGpu& one, Clock::time_point now) {
        nvml::Driver& driver = *host.driver;
        const Gpu& gpu = host.machine.gpus[one.gpu];
        if (one.silent_since) driver.ask_again(one.gpu);
        if (!one.released_at) driver.about<nvml::ask::Subscribe>(one.gpu);
        Checkup checkup = check_gpu(driver, gpu);
        if (!gpu.fault.empty() && !checkup.is_fault()) {
            std::string fault = driver.describe(one.gpu, /*with_model=*/false).value_or(gpu).fault;
            if (!fault.empty()) checkup = {{Severity::fatal, std::move(fault)}, true};
        }
        if (driver.silence(one.gpu).empty()) {
            one.silent_since.reset();
        } else if (!one.silent_since) {
            one.silent_since = now;
            // The events that were waiting have gone with the helper.
            if (one.looked_at)
                note(-1,
                     {Severity::note, "an Xid of any GPU may have gone unseen while NVML did not answer"});
        }
        return checkup;
    }

    void add_counted_error(WatchedGpu& one) {
        // The count covers all instances, also those of other jobs.
        if (host.machine.gpus[one.gpu].mig_enabled)
            return note(one.gpu, {Severity::note, "a MIG instance has new uncorrected ECC errors"});
        if (one.new_ecc_error.empty()) one.new_ecc_error = "it has new uncorrected ECC errors";
    }

    /// An error is contained if the driver has stopped only the process that it affected. The driver says so
    /// a moment after it has counted the error, so the error becomes fatal only at the next poll.
    static Sign judge_ecc_error(WatchedGpu& one, const Checkup& checkup, Clock::time_point now) {
        const std::string earlier =
            std::exchange(one.earlier_ecc_error, std::exchange(one.new_ecc_error, {}));
        if (checkup.sign.severity == Severity::drain && checkup.sign.needs_reset)
            one.contained_until = now + containment_window;
        if (!earlier.empty() && now > one.contained_until) return {Severity::fatal, earlier};
        return one.earlier_ecc_error.empty() ? Sign() : Sign{Severity::drain, one.earlier_ecc_error};
    }

    void update(WatchedGpu& one, Sign passing, Clock::time_point now) {
        const Checkup checkup = check(one, now);
        note(one.gpu, checkup.sign);
        const bool counted = one.ecc_errors && checkup.ecc_errors;
        if (counted && *checkup.ecc_errors > *one.ecc_errors) add_counted_error(one);
        if (Sign sign = judge_ecc_error(one, checkup, now); sign.severity > passing.severity)
            passing = std::move(sign);
        const bool is_passing = passing.severity >= Severity::drain;
        // A reset ends the quarantine. Only a reset lowers the volatile ECC count, and a persistent fault
        // will need a reset before it goes away.
        const bool awaits_reset =
            checkup.is_fault() && (checkup.sign.needs_reset || checkup.sign.severity == Severity::fatal);
        if (awaits_reset || (counted && *checkup.ecc_errors < *one.ecc_errors)) {
            one.quarantined_until.reset();
            one.passes = 0;
        }
        if (is_passing && !awaits_reset) one.quarantined_until = now + quarantine;
        if (checkup.ecc_errors) one.ecc_errors = checkup.ecc_errors;
        one.lost |= checkup.lost;
        one.looked_at = now;

        if (is_passing || checkup.is_fault()) {
            const Sign& sign = passing.severity >= checkup.sign.severity ? passing : checkup.sign;
            if (sign.severity > one.fault.severity ||
                (one.fault.clears && sign.severity == one.fault.severity))
                one.fault = sign;
            // Closing a GPU loses its events, among which may be the one that says that an error was
            // contained.
            const bool needs_reset = checkup.is_fault() ? checkup.sign.needs_reset : !checkup.names_action;
            if (!one.released_at && needs_reset && one.earlier_ecc_error.empty()) one.released_at = now;
            one.passes = 0;
            return;
        }
        if (one.healthy()) return;
        one.passes = std::min(one.passes + 1, passes_to_heal);
        if (one.passes < passes_to_heal || now < one.quarantined_until.value_or(now)) return;
        if (!host.machine.gpus[one.gpu].fault.empty()) read_nvidia_gpu(host, one.gpu);
        one = {.gpu = one.gpu, .ecc_errors = one.ecc_errors, .looked_at = now};
        host.driver->about<nvml::ask::Subscribe>(one.gpu);
    }

    bool is_due(const WatchedGpu& one, bool needs_check, Clock::time_point now) const {
        if (!one.looked_at) return true;
        const Clock::duration waited = now - *one.looked_at;
        // Each try holds up the checks of the other GPUs, and may leave a process stuck in the driver.
        if (one.silent_since)
            return waited >= std::min<Clock::duration>(
                                 std::max<Clock::duration>(*one.looked_at - *one.silent_since, first_retry),
                                 quarantine);
        if (one.healthy()) return needs_check || waited >= between_routine_checks;
        if (!one.released_at || one.passes == 1 || !one.earlier_ecc_error.empty()) return true;
        return waited >=
               std::min<Clock::duration>((*one.looked_at - *one.released_at) / 10, longest_between_polls);
    }

    /// Closes the GPUs that are waiting for a reset, if any of them is open.
    void let_go() {
        host.awaiting_reset = {};
        bool holds_one = false;
        for (const WatchedGpu& one : watched) {
            if (one.released_at) host.awaiting_reset.insert(one.gpu);
            holds_one |= one.released_at && host.driver->is_open(one.gpu);
        }
        if (!holds_one) return;
        host.driver->close();
        for (WatchedGpu& one : watched) {
            if (one.released_at) continue;
            host.driver->about<nvml::ask::Subscribe>(one.gpu);
            if (one.healthy()) one.looked_at.reset();  // it may have sent an event in between
        }
    }

    Host::State& host;
    Clock::duration quarantine;

    std::vector<WatchedGpu> watched;
    std::set<std::pair<int, std::string>> noted;
    std::vector<HealthNote> notes;
};

HealthMonitor::HealthMonitor(Host& host, const std::vector<int>& gpus, Clock::duration quarantine)
    : state_(std::make_unique<State>(host.state(), quarantine)) {
    const nvml::Driver* driver = host.state().driver.get();
    if (!driver || gpus.empty()) return;
    for (int gpu : gpus) {
        const std::string& fault = host.machine().gpus.at(gpu).fault;
        State::WatchedGpu one{gpu, {fault.empty() ? Severity::none : Severity::fatal, fault}, !fault.empty()};
        if (fault.empty()) {
            state_->update(one, {}, Clock::now());
        } else if (!driver->silence(gpu).empty()) {
            one.silent_since = one.looked_at = Clock::now();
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

std::vector<HealthChange> HealthMonitor::poll(Clock::time_point now, Depth depth) {
    if (!active()) return {};
    nvml::Driver& driver = *state_->host.driver;
    driver.start_again();
    const nvml::Driver::News news = driver.take_events();
    std::vector<HealthChange> changes;
    for (State::WatchedGpu& one : state_->watched) {
        const Sign before = one.fault;
        const State::Heard heard = state_->take_events(one, news, now);
        if (state_->is_due(one, heard.needs_check || depth == Depth::thorough, now))
            state_->update(one, heard.worst_xid, now);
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

}  // namespace rankrun::placement
