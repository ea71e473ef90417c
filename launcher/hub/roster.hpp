// The job's launchers, as the hub knows them. Each moves one way only:
//
//     awaited --its link opens--> present --its link closes or falls silent--> lost
//     awaited --the others give up on it--> lost
//
// The generation goes up whenever the ranks are laid out over them anew.
#pragma once

#include <optional>

#include "job/events.hpp"

namespace rankrun::launcher {

class LauncherRoster {
public:
    enum class State { awaited, present, lost };
    struct Entry {
        State state = State::awaited;
        std::string host;
        std::optional<Offer> offer;
        bool idle = false;  ///< it has answered the latest StopRanks
    };

    explicit LauncherRoster(int launchers) : entries_(static_cast<std::size_t>(launchers)) {}

    Entry& operator[](int launcher) { return entries_.at(static_cast<std::size_t>(launcher)); }
    int generation() const { return generation_; }
    void begin_generation() { ++generation_; }

    /// False for all from a launcher that is not present, and for what is about an earlier generation's
    /// ranks.
    bool believes(int launcher, const Stamped<Event>& event) const;

    std::vector<int> in_state(State state) const;
    std::size_t count(State state) const { return in_state(state).size(); }
    /// Empty until every launcher has made one.
    std::vector<Offer> all_offers() const;
    /// True once, when all that are not lost have become idle.
    bool take_all_idle();

private:
    std::vector<Entry> entries_;
    int generation_ = 0;
};

}  // namespace rankrun::launcher
