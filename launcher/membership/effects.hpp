// The interface between Membership and its driver: the network inputs that it receives, and the effects that
// it asks the driver to carry out. Self is the state that all parts of Membership share.
#pragma once

#include <set>

#include "hub/hub.hpp"
#include "membership/messages.hpp"

namespace rankrun::launcher {

/// Positive for a dialed connection, negative for an accepted one, and 0 for no connection.
using ConnectionId = std::int64_t;

namespace net {

/// A dialed connection is ready for messages.
struct Opened {
    ConnectionId connection = 0;
};
struct DialFailed {
    ConnectionId connection = 0;
    bool refused = false;  ///< the host answered, but no launcher is listening there
};
/// The peer's kernel has accepted a dialed connection, or part of a long message has arrived.
struct Progress {
    ConnectionId connection = 0;
};
struct Received {
    ConnectionId connection = 0;
    SharedMessage message;
};
/// The connection carries no more messages. This does not show whether the peer is alive.
struct Broken {
    ConnectionId connection = 0;
};
/// The peer's kernel closed a connection gracefully, which a live launcher never lets happen. This may arrive
/// after Broken. A dialed connection is identified by `connection`, and an accepted one by the peer's `id`.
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
/// Close the connection with a reset, so that the peer does not conclude that this launcher has exited.
struct Abort {
    ConnectionId connection = 0;
};

}  // namespace net

/// An order for this launcher's agent.
struct Execute {
    SharedMessage message;
    const Stamped<Order>& order() const { return std::get<Stamped<Order>>(*message); }
};
/// Pause this launcher's ranks, or resume them.
struct HoldRanks {
    bool held = false;
};
/// This launcher is out of the job. The driver must end its ranks, and then call
/// Membership::ranks_are_gone().
struct Detached {
    /// The job may continue without these ranks, so they must be killed before they can save anything.
    bool kills = false;
};
/// This launcher is in the job, with this launcher number. After a Detached, the hub needs a new Offer.
struct Attached {
    int launcher = 0;
};
/// This launcher cannot get back into the job, and must exit.
struct GaveUp {
    std::string why;
    std::optional<Finish> outcome;  ///< the job's outcome, if it is known
    bool never_linked = false;
};
/// This launcher has been elected leader, and runs the hub. The job keeps its id.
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

/// This launcher's identity and state, shared by all parts of its Membership.
struct Self {
    LauncherId id = 0;
    int launcher = 0;
    std::optional<int> node_rank;
    std::string host;
    std::optional<Contact> contact;  ///< where it listens, if it is the leader or can become one
    LinkRules rules;

    int term = 0;                     ///< it follows no leader from an earlier term
    SharedMessage state_message;      ///< the newest ReplicatedState that it has seen
    Time state_time;                  ///< when `state_message` arrived
    std::vector<Contact> candidates;  ///< the newest list of candidates that it has seen
    std::set<LauncherId> exited;      ///< leaders that it saw exit while it held a lease from them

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
