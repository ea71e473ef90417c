// Finding the cause when several ranks fail. The first to exit is often not it: a rank that raises an error
// closes its connections on the way out, and its peers are then quicker to die than it is.
#pragma once

#include <map>

#include "job/events.hpp"

namespace rankrun::launcher {

/// Whether its last words say that it lost a peer.
bool is_echo(const RankEnded& ended);

/// The ranks that failed by themselves besides the one that is blamed, with equal endings folded into one.
class OtherFailures {
public:
    /// Passes over one that ended as it did because it was told to stop.
    void note(const RankEnded& ended);
    /// A line for each ending, each after a newline. `blamed_at` is the blamed rank's RankEnded::error_time.
    std::string text(std::int64_t blamed_at) const;

private:
    struct Ending {
        std::vector<ProcId> ranks;
        std::string what, words;
        std::int64_t error_time = 0;  // the earliest
        bool echo = false;
    };
    std::map<std::string, Ending> endings_;  // by all that they say but for numbers
};

}  // namespace rankrun::launcher
