#include "hub/launcher_table.hpp"

namespace rankrun::launcher {
namespace {

template <class... Kinds>
bool is_one_of(const Event& event) {
    return (std::holds_alternative<Kinds>(event) || ...);
}

}  // namespace

bool LauncherTable::believes(int launcher, const Stamped<Event>& event) const {
    const bool about_launcher =
        is_one_of<Offer, StopRequest, Notice, GpuChanged, QueryRequest, QueryReply, WarningMissed>(
            event.message);
    return entries_.at(static_cast<std::size_t>(launcher)).state == State::present &&
           (about_launcher || event.generation == generation_);
}

std::vector<int> LauncherTable::in_state(State state) const {
    std::vector<int> launchers;
    for (std::size_t launcher = 0; launcher < entries_.size(); ++launcher) {
        if (entries_[launcher].state == state) launchers.push_back(static_cast<int>(launcher));
    }
    return launchers;
}

// This runs after every launcher's answer. To avoid scanning all launchers each time, the search resumes at
// the launcher that was missing last time.
bool LauncherTable::all_of(int launchers, bool (*is_done)(const Entry&)) const {
    for (int seen = 0; seen < launchers; ++seen, ++last_missing_) {
        last_missing_ %= launchers;
        if (!is_done((*this)[last_missing_])) return false;
    }
    return true;
}

bool LauncherTable::has_heard_from(int launchers) const {
    return all_of(launchers, [](const Entry& each) { return each.offer || each.state == State::lost; });
}

bool LauncherTable::are_all_idle() const {
    return all_of(size(), [](const Entry& each) { return each.idle || each.state == State::lost; });
}

bool LauncherTable::do_only_services_run() const {
    return all_of(size(), [](const Entry& each) {
        return each.idle || each.runs_only_services || each.state == State::lost;
    });
}

}  // namespace rankrun::launcher
