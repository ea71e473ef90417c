// Launchers that are told to stop. Under a recovery policy, one that gets SIGTERM alone, as when its node
// shuts down, leaves the job, and that is no failure. If all get the signal, the job ends. To tell the two
// cases apart, the policy's input is held back for a moment, while the other launchers' signals may still
// arrive.
//
// A launcher leaves once its ranks are gone. The leader leaves last, when all ranks have been stopped for the
// restart, and the others then elect a new one.
#pragma once

#include "hub/attempts.hpp"

namespace rankrun::launcher {

class Departures {
public:
    Departures(const HubOptions& options, LauncherTable& table, const Exchange& exchange)
        : options_(options), table_(table), exchange_(exchange) {}

    /// Whether this request makes only its own launcher leave. `founders` is how many launchers the job began
    /// with.
    bool may_leave(int launcher, const StopRequest& request, bool is_leader, int founders,
                   const Attempts& attempts) const;
    void let_leave(int launcher, const StopRequest& request, Time now);

    /// All input is held, or a failure that the signal causes elsewhere could reach the policy first.
    void hold(Time now) { hold_until_ = hold_until_.value_or(now + std::chrono::milliseconds(500)); }
    std::optional<Time> deadline() const { return hold_until_; }
    bool holds() const { return hold_until_.has_value(); }
    void add(const Policy::Input& input) { held_.inputs.push_back(input); }
    /// The launcher has lost all of its ranks, so a failure among them must not have one respawned twice.
    void forget_failures_on(int launcher);

    struct Held {
        std::map<int, StopRequest> leaving;  ///< by launcher
        std::vector<Policy::Input> inputs;
    };
    /// It leaves out the ends of ranks whose launcher leaves, which are no failures.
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
