// How a call waits: `for (Waiter waiter(...); !done();) waiter.turn();`
//
// It polls the worker, at first without a break if the rank has a core to itself, then yielding the core
// between polls, and at last asleep on the worker's and the launcher's descriptors. In the breaks it looks
// for reasons to give up, and throws them.
#pragma once

#include <optional>

#include "deadline.hpp"
#include "session.hpp"

namespace rankrun::comm {

/// A wait that no single peer's end makes hopeless.
constexpr int kNoPeer = -2;

class Waiter {
public:
    /// `peer` is the rank without which the wait cannot end, or kAnySource, or kNoPeer.
    Waiter(Session& session, Deadline& deadline, int peer)
        : session_(session), deadline_(deadline), peer_(peer) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter() {
        if (announced_) session_.launcher()->set_waiting(false);
    }

    /// False if the caller need not look yet whether it is done.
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
    Clock::time_point next_look_;
    std::optional<Clock::time_point> hopeless_since_;
};

/// For a link that has failed: waits for the launcher's word on the peer, and throws that or PeerFailed.
[[noreturn]] void throw_for_failed_link(Session& session, int peer, Deadline& deadline);
/// The same, if UCX does not tell which link it was.
[[noreturn]] void throw_for_unknown_link(Session& session, const std::string& reason, Deadline& deadline);

}  // namespace rankrun::comm
