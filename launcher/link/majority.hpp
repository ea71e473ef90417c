// Under --failover, the rule that keeps two sides of a partition from both running ranks.
//
// The voters are the launchers that the job began with, less those known to have exited. A hub needs the
// backing of half of them, and a successor at first of more than half. A launcher backs one hub at a time,
// and never returns to one that it has left. So two hubs cannot both have enough.
//
// Backing is a lease. Pings carry the hub's clock, and agents return it; an agent leaves no sooner than 7
// beats after it heard that. Without enough leases the hub pauses its own ranks, takes no input and renews no
// agent's lease. So all ranks on its side stand still within 9 beats, and a successor waits 10 for them.
//
// A link that closes while the lease is valid, in either direction, shows that the other end has exited.
#pragma once

#include <vector>

#include "job/time.hpp"

namespace rankrun::launcher {

/// For which a hub goes without enough backing before it resigns.
constexpr int kBeatsOfDoubt = 20;

class Majority {
public:
    Majority(Clock::duration beat, int voters, int own);

    /// The launcher has heard the hub at or after `sent`.
    void confirm(int launcher, Time sent);
    /// Its link has ended. Returns whether it is known to have exited.
    bool lose(int launcher, bool closed, Time now);
    void note_exit(int launcher);

    /// Until when the hub has enough backing for certain; not after `now` if it has not.
    Time backed_until(Time now);
    /// False once that can never be again.
    bool is_within_reach() const;

private:
    struct Voter {
        Time until = Time::min();
        bool lost = false, exited = false;
    };
    bool votes(int launcher) const { return launcher >= 0 && launcher < std::ssize(voters_); }
    long needed() const;

    Clock::duration lease_;
    std::vector<Voter> voters_;
    bool elected_;
    Time until_ = Time::min();  // as last worked out
};

}  // namespace rankrun::launcher
