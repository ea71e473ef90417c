#include "hub/departures.hpp"

namespace rankrun::launcher {

bool Departures::may_leave(int launcher, const StopRequest& request, bool is_leader, int founders,
                           const Attempts& attempts) const {
    if (table_[launcher].leaves_with) return true;
    // In a job of fixed size, a signal that comes through Slurm or the starter goes to all launchers. Such a
    // request has `signal` 0, and does not count as a lone SIGTERM.
    const bool is_lone_term =
        request.code == exit_code_for_signal(SIGTERM) && (options_.is_open() || request.signal != 0);
    if (is_leader) return attempts.has_begun() && options_.node_rules.failover && is_lone_term;
    if (!attempts.has_begun()) return launcher >= founders;
    if (!options_.is_open()) return options_.failure.recovers() && is_lone_term;
    // In a job that launchers may join and leave, any signal lets a launcher leave under a recovery policy. A
    // launcher that runs no ranks may also leave because of an error.
    return (request.by_signal() && options_.failure.recovers()) ||
           attempts.slot_table().ranks_of(launcher) == 0;
}

void Departures::let_leave(int launcher, const StopRequest& request, Time now) {
    if (table_[launcher].leaves_with) return;
    table_[launcher].leaves_with = request.code;
    held_.leaving[launcher] = request;
    hold(now);
}

// Returns the launcher of the rank that ended if the input is a RankEnded, and kNoLauncher otherwise.
int Departures::launcher_of(const Policy::Input& input) const {
    const auto* const ended = std::get_if<RankEnded>(&input);
    const NodeAssignment* const node = ended != nullptr ? exchange_.node_of(ended->id()) : nullptr;
    return node != nullptr ? node->launcher : kNoLauncher;
}

void Departures::forget_failures_on(int launcher) {
    std::erase_if(held_.inputs, [&](const Policy::Input& input) {
        return launcher_of(input) == launcher && std::get<RankEnded>(input).reason != Reason::none;
    });
}

Departures::Held Departures::release() {
    hold_until_.reset();
    std::erase_if(held_.inputs, [this](const Policy::Input& input) {
        return launcher_of(input) != kNoLauncher && table_[launcher_of(input)].leaves_with;
    });
    return std::exchange(held_, {});
}

bool Departures::all_leave() const {
    return std::ranges::all_of(table_.in_state(LauncherTable::State::present),
                               [this](int each) { return table_[each].leaves_with.has_value(); });
}

bool Departures::others_leave(int own) const {
    return std::ranges::any_of(table_.in_state(LauncherTable::State::present),
                               [&](int each) { return each != own && table_[each].leaves_with; });
}

}  // namespace rankrun::launcher
