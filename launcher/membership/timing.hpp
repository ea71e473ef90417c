// When launchers give each other up. A tick is a thirtieth of the link's time-out, and a follower pings its
// leader once a tick.
//
// Silence is counted in ticks, so a launcher that was paused does not wake to find everyone silent. Leases
// are read off the clock, so that same launcher knows that it may have been given up meanwhile. After a
// partition, under a recovery policy:
//
//     tick 24   leases run out: cut-off followers, and a leader without a quorum, pause their ranks
//     tick 26   a leader without a quorum kills its ranks, and steps down
//     tick 28   cut-off followers kill their ranks, and may vote for another leader
//     tick 32   the leader gives them up, and may start their ranks elsewhere
#pragma once

#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kTicksPerTimeout = 30;
constexpr int kTicksOfLease = 24;
constexpr int kTicksUntilStepDown = 26;
constexpr int kTicksUntilFollowerLeaves = 28;
/// The last ping may be a tick older than the outage, and the first tick may come at once.
constexpr int kTicksUntilGivenUp = kTicksPerTimeout + 2;
/// How many time-outs a launcher that has lost the job goes on looking for it.
constexpr int kTimeoutsToRejoin = 10;

/// After this much silence, a line says so.
constexpr Duration kSilenceToMention = std::chrono::seconds(30);
/// The most silence that a job waits out once it was told to stop.
constexpr Duration kSilenceWhileEnding = std::chrono::seconds(10);
/// A peer whose kernel has closed its connection has exited, unless it is back within this time.
constexpr Duration kExitWait = std::chrono::milliseconds(200);

/// The leader's rules hold for all launchers.
struct LinkRules {
    Duration timeout{0};
    bool leases = false;  ///< the job may go on without a launcher, whose ranks must then not run
    bool failover = false;

    Clock::duration tick() const { return Clock::duration(timeout) / kTicksPerTimeout; }
    int ticks_in(Duration time) const {
        return static_cast<int>((time + tick() - Clock::duration(1)) / tick());
    }
    void fields(auto& io) { io(timeout, leases, failover); }
};

/// A reading of the sender's clock, as it travels.
using Timestamp = std::int64_t;

inline Timestamp timestamp_of(Time time) {
    return time.time_since_epoch().count();
}

inline Time time_of(Timestamp stamp) {
    return Time(Clock::duration(stamp));
}

}  // namespace rankrun::launcher
