// A candidate's part in an election, by Raft's rules.
//
//     waiting --a majority has had no leader for long enough--> campaigning --a majority has voted--> elected
//     campaigning --that takes too long, or it votes for another--> waiting
//
// A launcher without a leader greets every candidate, and that is its pre-vote. So no term is begun while a
// majority still has a leader, and a launcher that returns disturbs nobody. A voter with a newer state than
// the candidate's sends it along, and the candidate takes it over.
#pragma once

#include <map>

#include "membership/routes.hpp"

namespace rankrun::launcher {

/// A launcher that has connected to this one, and has no session here.
struct Visitor {
    Hello hello;
    int silent_ticks = 0;
    int asked_in = -1, voted_in = -1;  ///< terms
};
using Visitors = std::map<ConnectionId, Visitor>;

class Election {
public:
    Election(Self& self, Visitors& visitors, const Routes& routes)
        : self_(self), visitors_(visitors), routes_(routes) {}

    /// These three return the state to lead with, once it is elected. Its term and number are then in Self.
    std::optional<ReplicatedState> tick();
    std::optional<ReplicatedState> on_pre_vote(ConnectionId connection);
    std::optional<ReplicatedState> on_vote(ConnectionId connection, const Vote& vote);
    /// For when it has just lost its leader.
    std::optional<ReplicatedState> review();

    /// Votes for another, if it may.
    void answer(ConnectionId connection, const RequestVote& request);

private:
    ReplicatedState own_state() const;
    int ticks_to_wait() const;
    void ask(ConnectionId connection, Visitor& visitor);

    Self& self_;
    Visitors& visitors_;
    const Routes& routes_;
    std::optional<int> campaign_;  // its term
    int last_campaign_ = 0;
    int ticks_ =
        0;  // of the campaign, or else since a majority is there; negative while it defers to another
    int missing_ = 0;  // so many more must come before they are worth counting again
};

}  // namespace rankrun::launcher
