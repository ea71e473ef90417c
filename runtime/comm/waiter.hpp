// The wait loop of every blocking call: `for (Waiter waiter(...); !done();) waiter.turn();`
//
// A Waiter progresses the UCX worker in three stages. First it spins, if the rank has a core to itself. Then
// it yields the core between polls. Finally it sleeps on the descriptors of the worker and the launcher.
// If the worker has no descriptor, as on EFA, a timer ends each sleep instead.
//
// Between polls it checks for timeouts, interruptions and failed peers, and throws if it finds one.
#pragma once

#include <optional>

#include "deadline.hpp"
#include "session.hpp"

namespace rankrun::comm {

/// The `peer` of a wait that does not depend on one particular peer.
constexpr int kNoPeer = -2;

class Waiter {
public:
    /// `peer` is the rank that the wait depends on, or kAnySource, or kNoPeer.
    Waiter(Session& session, Deadline& deadline, int peer)
        : session_(session), deadline_(deadline), peer_(peer) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter() {
        if (announced_) session_.launcher()->set_waiting(false);
    }

    /// Progresses the worker once. Returns false if the caller can skip checking for completion this time.
    bool turn() {
        if (turns_left_ == 0) take_break();
        --turns_left_;
        if (ucp_worker_progress(session_.worker()) != 0) return moved_ = true;
        if (!session_.spins()) turns_left_ = 0;
        return turns_left_ == 0;
    }

private:
    static constexpr unsigned kTurnsPerBreak = 256;

    void take_break();
    void rest(Clock::duration idle, Clock::duration longest);
    void look_at_peers(Clock::time_point now);
    std::string awaited() const;

    Session& session_;
    Deadline& deadline_;
    int peer_;
    unsigned turns_left_ = kTurnsPerBreak;
    bool moved_ = false;
    bool announced_ = false;
    Clock::time_point began_;
    Clock::time_point idle_since_;
    Clock::time_point next_check_;
    Clock::time_point next_probe_;
    std::optional<Clock::time_point> hopeless_since_;
};

/// Throws the error for a failed link. It first gives the launcher time to report on the peer, and throws
/// PeerFailed if the launcher does not.
[[noreturn]] void throw_for_failed_link(Session& session, int peer, Deadline& deadline);
/// Like throw_for_failed_link(), for when UCX does not tell which link failed.
[[noreturn]] void throw_for_unknown_link(Session& session, const std::string& reason, Deadline& deadline);

}  // namespace rankrun::comm
