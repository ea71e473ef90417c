// Handles launchers that are told to stop. Under a recovery policy, if only one launcher gets SIGTERM, as
// when its node shuts down, it leaves the job, and this does not count as a failure. If all launchers get the
// signal, the job ends. To tell the two cases apart, the policy's input is held back briefly, which gives the
// other launchers' stop requests time to arrive.
//
// A launcher leaves once its ranks are gone. A leader that is leaving goes last, after all ranks have been
// stopped for the restart. The remaining launchers then elect a new leader.
#pragma once

#include "hub/attempts.hpp"

namespace rankrun::launcher {

class Departures {
public:
    Departures(const HubOptions& options, LauncherTable& table, const Exchange& exchange)
        : options_(options), table_(table), exchange_(exchange) {}

    /// Returns whether the request only makes this launcher leave, rather than ending the job. `founders` is
    /// the number of launchers that the job began with.
    bool may_leave(int launcher, const StopRequest& request, bool is_leader, int founders,
                   const Attempts& attempts) const;
    void let_leave(int launcher, const StopRequest& request, Time now);

    /// Starts holding back the policy's input. All input must be held, because the signal can cause failures
    /// on other launchers, and those could otherwise reach the policy first.
    void hold(Time now) { hold_until_ = hold_until_.value_or(now + std::chrono::milliseconds(500)); }
    std::optional<Time> deadline() const { return hold_until_; }
    bool holds() const { return hold_until_.has_value(); }
    void add(const Policy::Input& input) { held_.inputs.push_back(input); }
    /// Discards the held failures of this launcher's ranks. Call it when the launcher has lost all of its
    /// ranks, so that a rank which had already failed is not respawned twice.
    void forget_failures_on(int launcher);

    struct Held {
        std::map<int, StopRequest> leaving;  ///< indexed by launcher
        std::vector<Policy::Input> inputs;
    };
    /// Ends the hold, and returns what was held. RankEnded inputs from launchers that are leaving are
    /// omitted, because they are not failures.
    Held release();

    /// Whether every launcher that is present has asked to leave.
    bool all_leave() const;
    /// Whether a launcher other than `own` has asked to leave, and is still present.
    bool others_leave(int own) const;

private:
    int launcher_of(const Policy::Input& input) const;

    const HubOptions& options_;
    LauncherTable& table_;
    const Exchange& exchange_;
    std::optional<Time> hold_until_;
    Held held_;
};

}  // namespace rankrun::launcher
