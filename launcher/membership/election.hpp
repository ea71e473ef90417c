// A candidate's side of a leader election, following Raft's rules.
//
//     waiting      --a majority has had no leader for long enough-->  campaigning
//     campaigning  --a majority has voted for this candidate------->  elected
//     campaigning  --it times out, or votes for another candidate-->  waiting
//
// A launcher without a leader sends a Hello to every candidate, which serves as its pre-vote. So no new term
// begins while a majority still has a leader, and a returning launcher does not disrupt the job. If a voter's
// replicated state is newer than the candidate's, the voter sends it with its vote, and the candidate adopts
// it.
#pragma once

#include <map>

#include "membership/routes.hpp"

namespace rankrun::launcher {

/// A peer that has connected to this launcher, but has no session with it.
struct Caller {
    Hello hello;
    int silent_ticks = 0;
    int asked_in = -1, voted_in = -1;  ///< the terms in which the peer was last asked to vote, and last voted
};
using Callers = std::map<ConnectionId, Caller>;

class Election {
public:
    Election(Self& self, Callers& callers, const Routes& routes)
        : self_(self), callers_(callers), routes_(routes) {}

    /// These three functions return the state to lead with once this launcher is elected. Its new term and
    /// its launcher number are then in Self.
    std::optional<ReplicatedState> tick();
    std::optional<ReplicatedState> on_pre_vote(ConnectionId connection);
    std::optional<ReplicatedState> on_vote(ConnectionId connection, const Vote& vote);
    /// Counts the votes, and returns the same as the functions above. Call it right after losing the leader.
    std::optional<ReplicatedState> review();

    /// Votes for another candidate, if the rules allow it.
    void answer(ConnectionId connection, const RequestVote& request);

private:
    ReplicatedState own_state() const;
    int ticks_to_wait() const;
    void ask(ConnectionId connection, Caller& caller);

    Self& self_;
    Callers& callers_;
    const Routes& routes_;
    std::optional<int> campaign_;  // the term of the current campaign
    int last_campaign_ = 0;
    /// The ticks since the campaign began or, without a campaign, since a majority has been available.
    /// Negative while this launcher waits for another candidate that it voted for.
    int ticks_ = 0;
    /// How many more votes or pre-votes must arrive before it is worth counting them again.
    int missing_ = 0;
};

}  // namespace rankrun::launcher
