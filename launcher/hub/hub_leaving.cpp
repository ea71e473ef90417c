// Launchers that are told to stop. Under a recovery policy, one that gets SIGTERM alone, as when its node
// shuts down, leaves the job, and that is no failure. If all get it, the job ends. To tell the two apart, the
// hub waits a moment for the other launchers' signals.
//
// A launcher leaves once its ranks are gone. The hub's own leaves last, when all ranks have been stopped for
// the restart, and the others then elect a successor.

#include <utility>

#include "hub/hub.hpp"

namespace rankrun::launcher {

bool Hub::may_leave(int launcher, const StopRequest& request) const {
    if (outcome() != nullptr) return false;
    if (roster_[launcher].leaves_with) return true;
    const bool started = !launch_.job_id.empty(), is_term = request.code == exit_code_for_signal(SIGTERM);
    // Slurm, or the rankrun that started ssh, tells all launchers of a job whose size is fixed.
    const bool is_alone = spec_.is_open() || request.signal != 0;
    if (launcher == settings_.own) return started && spec_.node_rules.failover && is_term && is_alone;
    if (!started) return launcher >= settings_.launchers;
    if (!spec_.is_open()) return spec_.failure.recovers() && is_term && is_alone;
    // Where launchers may come and go, any signal will do, and so will an error on one that runs no ranks.
    return (request.by_signal() && spec_.failure.recovers()) || staffing_.ranks_of(launcher) == 0;
}

void Hub::let_leave(int launcher, const StopRequest& request) {
    if (roster_[launcher].leaves_with) return;
    roster_[launcher].leaves_with = request.code;
    departing_[launcher] = request;
    hold_input();
}

void Hub::settle_departures() {
    if (departing_.empty()) return;
    const std::map<int, StopRequest> departing = std::exchange(departing_, {});
    const auto leaves = [this](int launcher) { return roster_[launcher].leaves_with.has_value(); };
    if (std::ranges::all_of(roster_.in_state(LauncherRoster::State::present), leaves))
        return decide(departing.begin()->second);

    const std::vector<int> ranks = staffing_.ranks_by_launcher();
    std::vector<int> launchers;
    for (const auto& [launcher, request] : departing) launchers.push_back(launcher);
    const auto running = exchange_.ranks_of(launchers);  // a spare may have spawned ones
    for (const auto& [launcher, request] : departing) {
        LauncherRoster::Entry& entry = roster_[launcher];
        const bool has_ranks = ranks.at(launcher) > 0 || !running.at(launcher).empty();
        const bool matters = launcher == settings_.own || (has_ranks && !entry.dropped);
        drop(launcher, "its launcher leaves: " + request.text);
        if (matters && spec_.failure.action == OnFailure::restart && !gathering_)
            decide(Regroup{"restarting without " + entry.host});
        if (!stopping_ || entry.idle) send({launcher}, StopRanks{SIGTERM});
    }
    end_gathering();
}

// Whether the hub's own launcher is leaving, so that it must launch nothing more.
bool Hub::hands_over() {
    const std::optional<int> code = roster_[settings_.own].leaves_with;
    if (!code) return false;
    staging_ = Staging{};  // no delay is waited out
    bool has_successor = false;
    for (const int launcher : roster_.in_state(LauncherRoster::State::present)) {
        if (launcher == settings_.own) continue;
        if (roster_[launcher].leaves_with) return true;  // until it is gone, an election would need its vote
        has_successor |= roster_[launcher].can_lead;
    }
    staging_.reset();
    if (has_successor) {
        send({settings_.own}, Finish{.code = *code, .summary = "left the job", .job_goes_on = true});
    } else {
        decide(StopRequest{*code, "got SIGTERM, and no other launcher can take over", SIGTERM});
    }
    return true;
}

}  // namespace rankrun::launcher
