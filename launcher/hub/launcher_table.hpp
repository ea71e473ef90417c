// The hub's table of the job's launchers. Each launcher is in one of three states:
//
//     awaited  --its session begins----------->  present
//     awaited  --the others give up on it----->  lost
//     present  --it exits or falls silent----->  lost
//     lost     --it returns------------------->  present
//
// The table's generation number increases each time that the ranks are laid out again.
#pragma once

#include <optional>

#include "job/events.hpp"

namespace rankrun::launcher {

class LauncherTable {
public:
    enum class State { awaited, present, lost };
    enum class Check { due, running, passed };
    struct Entry : NodeState {
        State state = State::awaited;
        std::optional<Offer> offer;
        std::string address;  ///< the address that it connected from; empty for the hub's own host
        bool idle = false;    ///< whether it has answered the latest StopRanks
        bool runs_only_services = false;  ///< it has said so since the latest StopRanks
        Check check = Check::due;
        bool can_lead = false;

        bool is_usable() const { return state == State::present && offer && !dropped; }
    };

    explicit LauncherTable(int launchers) : entries_(static_cast<std::size_t>(launchers)) {}

    Entry& operator[](int launcher) { return entries_.at(static_cast<std::size_t>(launcher)); }
    const Entry& operator[](int launcher) const { return entries_.at(static_cast<std::size_t>(launcher)); }
    int size() const { return static_cast<int>(entries_.size()); }
    void make_room_for(int launcher) {
        entries_.resize(static_cast<std::size_t>(std::max(size(), launcher + 1)));
    }
    int generation() const { return generation_; }
    void begin_generation() { ++generation_; }

    /// Returns whether the hub should act on the event. That is false for any event from a launcher that is
    /// not present, and for events about the ranks of an earlier generation.
    bool believes(int launcher, const Stamped<Event>& event) const;

    std::vector<int> in_state(State state) const;
    std::size_t count(State state) const { return in_state(state).size(); }
    /// Returns whether each of the launchers 0 to `launchers` - 1 has made its offer or is lost.
    bool has_heard_from(int launchers) const;
    /// Returns whether every launcher is idle or lost.
    bool are_all_idle() const;
    /// Returns whether every launcher is idle or lost, or runs only services.
    bool do_only_services_run() const;

private:
    bool all_of(int launchers, bool (*is_done)(const Entry&)) const;

    std::vector<Entry> entries_;
    int generation_ = 0;
    mutable int last_missing_ = 0;
};

}  // namespace rankrun::launcher
