// What launchers say to each other. Change kLinkVersion with any of these.
//
//     follower                     leader
//        |-------- Hello ----------->|
//        |<------- Welcome ----------|     or a Status: "ask elsewhere", or a Refusal, or a JobEnded
//        |-- Ping, events ---------->|
//        |<- Pong, orders, states ---|
//
// A session outlives its connection. Both ends count the events, orders and states that they have received,
// and keep those that they have sent until the other's count covers them. So after a reset, a Hello on a new
// connection resumes the session, and nothing is lost or repeated.
#pragma once

#include <algorithm>
#include <memory>

#include "membership/replicated_state.hpp"
#include "membership/timing.hpp"

namespace rankrun::launcher {

struct Hello {
    enum class Purpose : std::uint8_t {
        join,    ///< it has no leader and no ranks, so to a candidate this is a pre-vote
        resume,  ///< it follows the recipient
        ask,     ///< it wants to know whether there is a newer leader
    };
    Purpose purpose = Purpose::join;
    LauncherId id = 0;
    int launcher = kNoLauncher;
    std::optional<int> node_rank;
    std::string host;
    std::optional<Contact> contact;  ///< if it can lead
    int term = 0;
    int session = 0;  ///< it rises each time that the sender loses its ranks
    std::int64_t received = 0;
    Timestamp asked = 0;
    std::string address;  ///< filled in on arrival; empty for the recipient's own host

    void fields(auto& io) {
        io(purpose, id, launcher, node_rank, host, contact, term, session, received, asked, address);
    }
};

struct Ping {
    Timestamp asked = 0;
    /// By the leader's clock: from this time on, the follower votes for no other for the length of a lease.
    std::optional<Timestamp> promised;
    std::int64_t received = 0;
    void fields(auto& io) { io(asked, promised, received); }
};

struct Pong {
    Timestamp asked = 0, told = 0;  ///< the latest Ping's, and the leader's clock
    bool grants_lease = false;      ///< which runs from `asked`
    std::int64_t received = 0;
    void fields(auto& io) { io(asked, told, grants_lease, received); }
};

struct Welcome {
    int term = 0, session = 0;
    int launcher = 0, leader = 0;
    LinkRules rules;
    Pong pong;
    std::vector<Contact> candidates;  ///< in case the leader is lost before the next state
    void fields(auto& io) { io(term, session, launcher, leader, rules, pong, candidates); }
};

/// The recipient has no session here.
struct Status {
    int term = 0;
    std::optional<Contact> leader;  ///< of that term, if the sender is it or is in touch with it
    bool leads = false;
    int ended_session = -1;  ///< the recipient's, if the sender has given it up
    void fields(auto& io) { io(term, leader, leads, ended_session); }
};

struct Refusal {
    std::string why;
    /// If another launcher has the recipient's --node-rank: when that last pinged. It may be a dead
    /// predecessor, so the refusal is final only once this has changed.
    std::optional<Timestamp> rival_asked;
    void fields(auto& io) { io(why, rival_asked); }
};

/// The job's end, for a launcher that has no session.
struct JobEnded {
    Finish finish;
    void fields(auto& io) { io(finish); }
};

struct RequestVote {
    int term = 0, launcher = 0;
    Version version;
    void fields(auto& io) { io(term, launcher, version); }
};

struct Vote {
    int term = 0;
    std::optional<ReplicatedState> newer;  ///< the voter's, if the candidate's is older
    void fields(auto& io) { io(term, newer); }
};

using Message = std::variant<Hello, Ping, Stamped<Event>, Vote, Welcome, Pong, Stamped<Order>,
                             ReplicatedState, Status, Refusal, JobEnded, RequestVote>;
/// A message for many launchers is in memory once.
using SharedMessage = std::shared_ptr<const Message>;

inline SharedMessage share(Message message) {
    return std::make_shared<const Message>(std::move(message));
}

/// One direction of a session: the messages that the other end has not yet acknowledged.
class Outbox {
public:
    /// Past so many, the receiver acknowledges without waiting for the next tick.
    static constexpr int kWindow = 16;

    void add(SharedMessage message) { kept_.push_back(std::move(message)); }
    void acknowledge(std::int64_t received) {
        const auto count = std::clamp<std::int64_t>(received - acknowledged_, 0, std::ssize(kept_));
        kept_.erase(kept_.begin(), kept_.begin() + count);
        acknowledged_ += count;
    }
    const std::vector<SharedMessage>& kept() const { return kept_; }
    std::int64_t acknowledged() const { return acknowledged_; }
    std::int64_t sent() const { return acknowledged_ + std::ssize(kept_); }

private:
    std::vector<SharedMessage> kept_;
    std::int64_t acknowledged_ = 0;
};

}  // namespace rankrun::launcher
