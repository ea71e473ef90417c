// The job's launchers, as the hub knows them.
//
//     awaited --its session begins--> present --it exits or falls silent--> lost --it returns--> present
//     awaited --the others give up on it--> lost
//
// The generation goes up whenever the ranks are laid out over them anew.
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
        std::string address;  ///< from which it came; empty for this host
        bool idle = false;    ///< it has answered the latest StopRanks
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

    /// False for all from a launcher that is not present, and for what is about an earlier generation's
    /// ranks.
    bool believes(int launcher, const Stamped<Event>& event) const;

    std::vector<int> in_state(State state) const;
    std::size_t count(State state) const { return in_state(state).size(); }
    /// Whether each of the first so many has made its offer, or is lost.
    bool has_heard_from(int launchers) const;
    /// Whether each is idle or lost.
    bool are_all_idle() const;

private:
    bool all_of(int launchers, bool (*is_done)(const Entry&)) const;

    std::vector<Entry> entries_;
    int generation_ = 0;
    mutable int last_missing_ = 0;
};

}  // namespace rankrun::launcher
