// The leader's end of the sessions. It numbers the launchers that come, grants their leases, gives up the
// silent ones, and replicates the state. What the hub must know of all that waits in inbox().
//
// A state is committed once every follower has acknowledged it and the leader has a quorum. A Launch under
// --failover, and the job's Finish, wait for that. So whoever succeeds this leader knows of every attempt
// that was started, and nobody exits before all have the exit code.
#pragma once

#include <deque>
#include <unordered_map>

#include "membership/effects.hpp"

namespace rankrun::launcher {

class Leader {
public:
    /// The first leader, which awaits `founders` launchers, itself included. If `open`, more may join.
    Leader(Self& self, int founders, bool open);
    /// A successor. It awaits those that the state has as present.
    Leader(Self& self, ReplicatedState state, bool open);

    /// Returns whether the connection now carries a session. It answers in either case.
    bool admit(ConnectionId connection, const Hello& hello);
    /// False if the connection is not a follower's.
    bool receive(ConnectionId connection, const Message& message);
    void on_progress(ConnectionId connection);
    void on_broken(ConnectionId connection);
    void on_hung_up(LauncherId id);
    /// If it `hurries`, it waits only briefly for those that are silent.
    void tick(bool hurries);
    /// Call at each step, before anything else.
    void review();
    std::optional<Time> deadline() const;

    /// Whether no other can have been elected.
    bool has_lease() const { return self_.now < lease_until_; }
    bool has_lost_quorum() const { return lost_quorum_; }
    /// Returns the followers' connections, which it no longer looks after.
    std::vector<ConnectionId> step_down();
    /// How many launchers have been given a number.
    int size() const { return static_cast<int>(members_.size()); }
    bool is_present(int launcher) const { return members_.at(launcher).present; }

    std::deque<Hub::Input>& inbox() { return inbox_; }
    /// The hub is about to hear of its session, so the orders from here on are meant for that.
    void note_arrival(int launcher);
    void note_job_change();
    void note_outcome(const Finish& outcome);
    void send(Hub::Send send);
    /// Replicates what has changed, and sends the orders that need wait no longer.
    void flush(const std::function<JobState()>& job_state);
    /// The job's Finish, once it has gone out.
    const std::optional<Finish>& finish() const { return finish_; }

private:
    struct Session {
        int number = 0;
        Outbox outbox;
        std::int64_t received = 0, acknowledged = 0;
        std::optional<std::int64_t> owed;  ///< the count that covers the latest state, until it has come
        Time promise_until = Time::min();
        bool finished = false;  ///< it has been told to exit
    };
    /// What every message touches comes first, so that it takes few cache lines.
    struct Peer {
        ConnectionId connection = 0;  ///< it outlasts the session, for the JobEnded
        Timestamp asked = 0;
        int silent_ticks = 0, unanswered_ticks = 0;
        bool mentioned = false;
        std::optional<Session> session;
        int ended_session = -1;
        int unannounced = 0;            ///< sessions that the hub has yet to hear of
        std::int64_t first_order = 0;   ///< those that were queued earlier were meant for another session
        std::optional<Time> exited_at;  ///< unless it is back by then
        bool exited_in_session = false;
        std::string host;
        std::optional<Contact> contact;
    };
    struct Queued {
        std::int64_t serial = 0;
        Hub::Send send;
    };

    std::optional<int> number_of(ConnectionId connection, const Hello& hello);
    /// kNoLauncher if it is no follower's.
    int launcher_on(ConnectionId connection);
    void attach(int launcher, ConnectionId connection);
    void begin_session(int launcher, const Hello& hello);
    void end_session(Peer& peer);
    void on_ping(int launcher, const Ping& ping);
    void acknowledge(Session& session, std::int64_t received);
    void hear(int launcher);
    Pong pong_for(Peer& peer) const;
    Status status_for(const Peer& peer) const;
    void lose(const std::vector<int>& launchers, const std::string& why);
    void count_quorum();

    bool is_committed() const { return !changed_ && owing_ == 0 && has_lease(); }
    void change_voters();
    void choose_candidates();
    void replicate(const std::function<JobState()>& job_state);
    bool must_wait(const Hub::Send& send) const;
    void deliver(Queued queued);
    void announce_end(const Finish& finish);

    Self& self_;
    bool open_;
    std::vector<Member> members_;
    std::vector<Peer> peers_;
    std::unordered_map<LauncherId, int> by_id_;
    std::unordered_map<ConnectionId, int> by_connection_;
    std::vector<int>
        hints_;  // by_connection_'s latest answers, which stay in the cache where its nodes do not
    int sessions_ = 0;
    std::deque<int> hung_up_;  // in the order of Peer::exited_at
    std::deque<Hub::Input> inbox_;

    bool needs_quorum_ = false;  // from the first state to the Finish; nobody can be elected outside those
    Time lease_until_ = Time::max();
    int promises_missing_ = 0;  // so many more must come before the lease is worth counting again
    bool waits_for_promises_ = false, lost_quorum_ = false;

    std::vector<Contact> candidates_;
    std::optional<Finish> outcome_, finish_;
    bool replicates_job_ = false, changed_ = false;
    bool urgent_ = false;  // the change need not wait for the last one to be acknowledged
    bool joint_ = false, voters_are_stale_ = true;
    int owing_ = 0;
    std::deque<Queued> queue_;
    std::int64_t orders_ = 0;
};

}  // namespace rankrun::launcher
