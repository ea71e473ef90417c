// The job's launchers, as the hub knows them.
//
//     awaited --its link opens--> present --its link closes or falls silent--> lost
//     awaited --the others give up on it--> lost --it reaches a new hub after all--> present
//
// The generation goes up whenever the ranks are laid out over them anew.
#pragma once

#include <optional>

#include "job/events.hpp"

namespace rankrun::launcher {

class LauncherRoster {
public:
    using State = Standing::State;
    enum class Check { due, running, passed };
    struct Entry : Standing {
        std::optional<Offer> offer;
        std::string address;  ///< from which it came; empty for this host
        bool idle = false;    ///< it has answered the latest StopRanks
        Check check = Check::due;
        std::optional<int> leaves_with;  ///< an exit code, once its ranks are gone

        bool is_usable() const { return state == State::present && offer && !dropped; }
    };

    explicit LauncherRoster(int launchers) : entries_(static_cast<std::size_t>(launchers)) {}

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
    /// True once, when all that are not lost have become idle.
    bool take_all_idle();

private:
    bool all_of(int launchers, bool (*is_done)(const Entry&)) const;

    std::vector<Entry> entries_;
    int generation_ = 0;
    mutable int laggard_ = 0;
};

}  // namespace rankrun::launcher
