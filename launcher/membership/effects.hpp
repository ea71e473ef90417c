// What membership hears from the network, and what it asks its driver to do.
#pragma once

#include <set>

#include "hub/hub.hpp"
#include "membership/messages.hpp"

namespace rankrun::launcher {

/// Positive for one that was dialed, negative for one that was accepted, and 0 for none.
using ConnectionId = std::int64_t;

namespace net {

/// A dialed connection is ready for messages.
struct Opened {
    ConnectionId connection = 0;
};
struct DialFailed {
    ConnectionId connection = 0;
    bool refused = false;  ///< the host is there, and the launcher is not
};
/// The peer's kernel has accepted a dialed connection, or part of a long message has come.
struct Progress {
    ConnectionId connection = 0;
};
struct Received {
    ConnectionId connection = 0;
    SharedMessage message;
};
/// The connection carries no more messages. That says nothing about the peer.
struct Broken {
    ConnectionId connection = 0;
};
/// The peer's kernel closed a connection in good order, which a live launcher never lets it do. It may come
/// after Broken. A dialed connection is named by its id, and an accepted one by its launcher's.
struct HungUp {
    ConnectionId connection = 0;
    LauncherId id = 0;
};
using Input = std::variant<Opened, DialFailed, Progress, Received, Broken, HungUp>;

struct Dial {
    ConnectionId connection = 0;
    Contact contact;
};
struct Send {
    std::vector<ConnectionId> connections;
    SharedMessage message;
};
/// Drop it with a reset, so that the peer does not take this launcher for dead.
struct Abort {
    ConnectionId connection = 0;
};

}  // namespace net

/// An order for this launcher's agent.
struct Execute {
    SharedMessage message;
    const Stamped<Order>& order() const { return std::get<Stamped<Order>>(*message); }
};
/// Pause this launcher's ranks, or let them go on.
struct HoldRanks {
    bool held = false;
};
/// This launcher is out of the job. End its ranks, and then call Membership::ranks_are_gone().
struct Detached {
    bool kills = false;  ///< the job may go on without them, so they must not save anything
};
/// It is in the job, under this number. After Detached, the hub needs a new Offer.
struct Attached {
    int launcher = 0;
};
/// It will not get back into the job, and must exit.
struct GaveUp {
    std::string why;
    std::optional<Finish> outcome;  ///< the job's, if it was known by then
    bool never_linked = false;
};
/// The hub now runs here, as a successor. The job keeps its id.
struct Elected {
    int term = 0, launcher = 0;
    std::string job_id;
    int ranks = 0;
    JobRules rules;
};
struct CandidatesChanged {
    std::vector<Contact> candidates;
};
/// The job is over, and every follower has left or is lost.
struct AllLeft {};

using Effect = std::variant<net::Dial, net::Send, net::Abort, Execute, HoldRanks, Detached, Attached, GaveUp,
                            Elected, CandidatesChanged, AllLeft, Say, Record, Hub::Prepare>;

/// This launcher, as all parts of its membership see it.
struct Self {
    LauncherId id = 0;
    int launcher = 0;
    std::optional<int> node_rank;
    std::string host;
    std::optional<Contact> contact;  ///< where it listens, if it leads or can
    LinkRules rules;

    int term = 0;                     ///< it follows no leader of an earlier one
    SharedMessage state_message;      ///< the newest ReplicatedState that it has seen
    Time state_time;                  ///< when that came
    std::vector<Contact> candidates;  ///< the newest list that it has seen
    std::set<LauncherId> exited;      ///< leaders that it saw exit while it held their lease

    Time now;
    std::vector<Effect> effects;

    const ReplicatedState* state() const { return std::get_if<ReplicatedState>(state_message.get()); }
    bool has_job_state() const { return state() != nullptr && state()->job; }
    void adopt(SharedMessage message) {
        state_message = std::move(message);
        state_time = now;
        candidates = state()->candidates;
    }
    void send(ConnectionId connection, SharedMessage message) {
        effects.emplace_back(net::Send{{connection}, std::move(message)});
    }
    void abort(ConnectionId connection) {
        if (connection != 0) effects.emplace_back(net::Abort{connection});
    }
    void say(std::string text) { effects.emplace_back(Say{std::move(text)}); }
};

}  // namespace rankrun::launcher
