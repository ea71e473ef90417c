// --hang-timeout. A rank is hung if its heartbeats stop, or if it stays stopped by a signal. Silence is
// counted in ticks, so time for which the launcher itself was suspended does not count.
#pragma once

#include <map>

#include "options/values.hpp"
#include "supervision/event_loop.hpp"

namespace rankrun::launcher {

class HangWatch {
public:
    /// A limit of 0 turns it off.
    HangWatch(EventLoop& loop, Duration limit, std::function<void(int rank)> on_hang);

    /// How often ranks should send one; 0 for never.
    Duration heartbeat() const;
    void expect_heartbeats(int rank, bool expected);
    void stopped(int rank, bool is_stopped);
    void heard(int rank);
    void forget(int rank) { suspects_.erase(rank); }
    /// For as long as the user has suspended the job.
    void pause(bool paused) { paused_ = paused; }

private:
    struct Suspect {
        bool beats = false, stopped = false;
        int silent_ticks = 0;
    };
    void update(int rank, bool Suspect::*reason, bool value);
    void tick();

    Duration limit_;
    std::function<void(int)> on_hang_;
    std::map<int, Suspect> suspects_;
    Timer timer_;
    bool paused_ = false;
};

}  // namespace rankrun::launcher
