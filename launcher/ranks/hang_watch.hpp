// --hang-timeout. A rank is hung if its heartbeats stop, or if it stays stopped by a signal. Silence is
// counted in ticks, so time for which the launcher itself was suspended does not count.
#pragma once

#include <map>

#include "io/event_loop.hpp"
#include "job/proc_id.hpp"

namespace rankrun::launcher {

class HangWatch {
public:
    /// A limit of 0 turns it off.
    HangWatch(EventLoop& loop, Duration limit, std::function<void(ProcId id)> on_hang);

    /// How often ranks should send one; 0 for never.
    Duration heartbeat() const;
    void expect_heartbeats(ProcId id, bool expected);
    void stopped(ProcId id, bool is_stopped);
    void heard(ProcId id);
    void forget(ProcId id) { suspects_.erase(id); }
    /// For as long as the ranks are meant to stand still.
    void pause(bool paused) { paused_ = paused; }

private:
    struct Suspect {
        bool beats = false, stopped = false;
        int silent_ticks = 0;
    };
    void update(ProcId id, bool Suspect::*reason, bool value);
    void tick();

    Duration limit_;
    std::function<void(ProcId)> on_hang_;
    std::map<ProcId, Suspect> suspects_;
    Timer timer_;
    bool paused_ = false;
};

}  // namespace rankrun::launcher
