// The messages that launchers exchange. Change kLinkVersion whenever any of them changes.
//
//     follower                     leader
//        |-------- Hello ----------->|
//        |<------- Welcome ----------|     or Status ("ask elsewhere"), Refusal or JobEnded
//        |-- Ping, events ---------->|
//        |<- Pong, orders, states ---|
//
// A session outlives its connection. Each end counts the events, orders and states that it has received, and
// keeps those that it has sent until the other end's count acknowledges them. After a reset, a Hello on a new
// connection therefore resumes the session, and no message is lost or repeated.
#pragma once

#include <algorithm>
#include <memory>

#include "membership/replicated_state.hpp"
#include "membership/timing.hpp"

namespace rankrun::launcher {

struct Hello {
    enum class Purpose : std::uint8_t {
        join,    ///< the sender has no leader and no ranks; a candidate counts this as a pre-vote
        resume,  ///< the sender already follows the recipient
        ask,     ///< the sender wants to know whether there is a newer leader
    };
    Purpose purpose = Purpose::join;
    LauncherId id = 0;
    int launcher = kNoLauncher;
    std::optional<int> node_rank;
    std::string host;
    std::optional<Contact> contact;  ///< set if the sender can become the leader
    int term = 0;
    int session = 0;  ///< increases each time that the sender loses its ranks
    std::int64_t received = 0;
    Timestamp asked = 0;
    std::string address;  ///< the sender's address, filled in on arrival; empty for the recipient's own host

    void fields(auto& io) {
        io(purpose, id, launcher, node_rank, host, contact, term, session, received, asked, address);
    }
};

struct Ping {
    Timestamp asked = 0;
    /// A time on the leader's clock. The follower promises not to vote for another leader for the length of a
    /// lease, counted from this time.
    std::optional<Timestamp> promised;
    std::int64_t received = 0;
    void fields(auto& io) { io(asked, promised, received); }
};

struct Pong {
    /// `asked` is copied from the latest Ping, and `told` is the leader's clock when it sent this Pong.
    Timestamp asked = 0, told = 0;
    bool grants_lease = false;  ///< the lease is counted from `asked`
    std::int64_t received = 0;
    void fields(auto& io) { io(asked, told, grants_lease, received); }
};

struct Welcome {
    int term = 0, session = 0;
    int launcher = 0, leader = 0;
    LinkRules rules;
    Pong pong;
    std::vector<Contact> candidates;  ///< needed if the leader is lost before it sends the next state
    void fields(auto& io) { io(term, session, launcher, leader, rules, pong, candidates); }
};

/// Tells the recipient that it has no session with the sender.
struct Status {
    int term = 0;
    std::optional<Contact> leader;  ///< the leader of `term`, if that is the sender or is in contact with it
    bool leads = false;
    int ended_session = -1;  ///< the number of the recipient's session, if the sender has ended it
    void fields(auto& io) { io(term, leader, leads, ended_session); }
};

struct Refusal {
    std::string why;
    /// If another launcher has the recipient's --node-rank, this is the time of that launcher's last ping.
    /// That launcher may be the recipient's dead predecessor, so the refusal is final only once this value
    /// changes.
    std::optional<Timestamp> rival_asked;
    void fields(auto& io) { io(why, rival_asked); }
};

/// Tells a launcher that has no session how the job ended.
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
    std::optional<ReplicatedState> newer;  ///< the voter's state, if it is newer than the candidate's
    void fields(auto& io) { io(term, newer); }
};

using Message = std::variant<Hello, Ping, Stamped<Event>, Vote, Welcome, Pong, Stamped<Order>,
                             ReplicatedState, Status, Refusal, JobEnded, RequestVote>;
/// A shared pointer, so that a message for many launchers is stored only once.
using SharedMessage = std::shared_ptr<const Message>;

inline SharedMessage share(Message message) {
    return std::make_shared<const Message>(std::move(message));
}

/// One direction of a session: the messages that the other end has not yet acknowledged.
class Outbox {
public:
    /// After this many unacknowledged messages, the receiver acknowledges without waiting for the next tick.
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
