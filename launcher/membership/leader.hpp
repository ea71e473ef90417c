// The leader's side of its sessions with the followers. The leader numbers the launchers that arrive, grants
// their leases, gives up on silent ones, and replicates the job's state. Whatever the hub must know about
// this is queued in inbox().
//
// A state is committed once every follower has acknowledged it and the leader has a quorum. The job's Finish,
// and each attempt's Launch under --failover, are sent only after that. So a successor knows of every attempt
// that was started, and no launcher exits before all have the exit code.
#pragma once

#include <deque>
#include <unordered_map>

#include "membership/effects.hpp"

namespace rankrun::launcher {

class Leader {
public:
    /// Creates the job's first leader, which expects `founders` launchers, including itself. If `open` is
    /// true, more may join.
    Leader(Self& self, int founders, bool open);
    /// Creates an elected successor, which expects the launchers that `state` lists as present.
    Leader(Self& self, ReplicatedState state, bool open);

    /// Answers a Hello, whether or not it is accepted. Returns whether the connection belongs to a follower
    /// afterwards.
    bool admit(ConnectionId connection, const Hello& hello);
    /// Returns false if the connection does not belong to a follower.
    bool receive(ConnectionId connection, const Message& message);
    void on_progress(ConnectionId connection);
    void on_broken(ConnectionId connection);
    void on_hung_up(LauncherId id);
    /// If `hurries` is true, the leader gives up on silent followers after at most kSilenceWhileEnding.
    void tick(bool hurries);
    /// Call this at the start of each step, before any other method.
    void review();
    std::optional<Time> deadline() const;

    /// Returns whether it is certain that no other leader has been elected.
    bool has_lease() const { return self_.now < lease_until_; }
    bool has_lost_quorum() const { return lost_quorum_; }
    /// Tells the followers that this launcher is stepping down. Returns their connections, which the caller
    /// takes over.
    std::vector<ConnectionId> step_down();
    /// How many launchers have been given a number.
    int size() const { return static_cast<int>(members_.size()); }
    bool is_present(int launcher) const { return members_.at(launcher).present; }

    std::deque<Hub::Input>& inbox() { return inbox_; }
    /// Call this just before the hub learns of the launcher's new session. Only orders that are queued
    /// afterwards go to that session.
    void note_arrival(int launcher);
    void note_job_change();
    void note_outcome(const Finish& outcome);
    void send(Hub::Send send);
    /// Replicates any changes, and sends the orders that do not have to wait any longer.
    void flush(const std::function<JobState()>& job_state);
    /// Returns the job's Finish, once it has been sent.
    const std::optional<Finish>& finish() const { return finish_; }

private:
    struct Session {
        int number = 0;
        Outbox outbox;
        std::int64_t received = 0, acknowledged = 0;
        /// The message count that the follower must acknowledge to confirm the latest state. Empty once it
        /// has.
        std::optional<std::int64_t> owed;
        Time promise_until = Time::min();
        bool finished = false;  ///< the follower has been told to exit
    };
    /// The fields that every message touches come first, so that they occupy few cache lines.
    struct Peer {
        ConnectionId connection = 0;  ///< outlives the session, so that JobEnded can still be sent
        Timestamp asked = 0;
        int silent_ticks = 0, unanswered_ticks = 0;
        bool mentioned = false;
        std::optional<Session> session;
        int ended_session = -1;
        int unannounced = 0;            ///< the number of sessions that the hub has not yet learned of
        std::int64_t first_order = 0;   ///< orders with a lower serial were meant for an earlier session
        std::optional<Time> exited_at;  ///< after a hang-up, when it counts as exited unless it reconnects
        bool exited_in_session = false;
        std::string host;
        std::optional<Contact> contact;
    };
    struct Queued {
        std::int64_t serial = 0;
        Hub::Send send;
    };

    std::optional<int> number_of(ConnectionId connection, const Hello& hello);
    /// Returns the follower that uses this connection, or kNoLauncher.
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
    /// The latest results from `by_connection_`. This array stays in the CPU cache, unlike the map's nodes.
    std::vector<int> hints_;
    int sessions_ = 0;
    std::deque<int> hung_up_;  // the followers that have hung up, sorted by Peer::exited_at
    std::deque<Hub::Input> inbox_;

    /// True from the first replicated job state until the Finish. Nobody can be elected outside that period.
    bool needs_quorum_ = false;
    Time lease_until_ = Time::max();
    /// How many more promises must arrive before it is worth computing the lease again.
    int promises_missing_ = 0;
    bool waits_for_promises_ = false, lost_quorum_ = false;

    std::vector<Contact> candidates_;
    std::optional<Finish> outcome_, finish_;
    bool replicates_job_ = false, changed_ = false;
    bool urgent_ = false;  // replicate without waiting for the previous state to be acknowledged
    bool joint_ = false, voters_are_stale_ = true;
    int owing_ = 0;
    std::deque<Queued> queue_;
    std::int64_t orders_ = 0;
};

}  // namespace rankrun::launcher
