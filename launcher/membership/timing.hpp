// The timeouts after which launchers give up on each other. A tick is one thirtieth of the link timeout, and
// a follower pings its leader once per tick.
//
// Silence is counted in ticks, so a launcher that was paused does not conclude on waking that everyone else
// was silent. Leases are measured by the clock, so the same launcher does know that the leader may have given
// up on it in the meantime.
//
// Under a recovery policy, a network partition leads to this sequence, in which the old ranks are killed
// before their replacements can start:
//
//     tick 24   leases expire: cut-off followers, and a leader without a quorum, pause their ranks
//     tick 26   a leader without a quorum kills its ranks, and steps down
//     tick 28   cut-off followers kill their ranks, and may vote for another leader
//     tick 32   the leader gives up on the cut-off followers, and may start their ranks elsewhere
#pragma once

#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kTicksPerTimeout = 30;
constexpr int kTicksOfLease = 24;
constexpr int kTicksUntilStepDown = 26;
constexpr int kTicksUntilFollowerLeaves = 28;
/// The two extra ticks are needed because the last ping may be one tick older than the outage, and the first
/// tick may come immediately.
constexpr int kTicksUntilGivenUp = kTicksPerTimeout + 2;
/// For how many link timeouts a launcher that has lost contact with the job tries to rejoin it.
constexpr int kTimeoutsToRejoin = 10;

/// After a peer has been silent for this long, a message tells the user.
constexpr Duration kSilenceToMention = std::chrono::seconds(30);
/// The longest that a job waits for a silent peer once it has been told to stop.
constexpr Duration kSilenceWhileEnding = std::chrono::seconds(10);
/// A peer whose kernel has closed its connection counts as exited unless it reconnects within this time.
constexpr Duration kExitWait = std::chrono::milliseconds(200);

/// The timing rules of the links. The leader's rules apply to all launchers.
struct LinkRules {
    Duration timeout{0};
    /// The job may continue without a launcher, so a launcher's ranks may run only while it holds a lease.
    bool leases = false;
    bool failover = false;

    Clock::duration tick() const { return Clock::duration(timeout) / kTicksPerTimeout; }
    int ticks_in(Duration time) const {
        return static_cast<int>((time + tick() - Clock::duration(1)) / tick());
    }
    void fields(auto& io) { io(timeout, leases, failover); }
};

/// A clock reading in the form in which messages carry it.
using Timestamp = std::int64_t;

inline Timestamp timestamp_of(Time time) {
    return time.time_since_epoch().count();
}

inline Time time_of(Timestamp stamp) {
    return Time(Clock::duration(stamp));
}

}  // namespace rankrun::launcher
