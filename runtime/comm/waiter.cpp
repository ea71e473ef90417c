#include "waiter.hpp"

#include <sched.h>

#include <fmt/core.h>
#include <array>

#include "rankrun/comm/request.hpp"
#include "sleep.hpp"

namespace rankrun::comm {
namespace {

using namespace std::chrono_literals;

// Even a spinning rank soon yields, because it may share its core with another job or container.
constexpr auto kSpinBeforeYield = 50us;
constexpr auto kSpinBeforeSleep = 10ms;
constexpr auto kYieldBeforeSleep = 200us;

constexpr auto kCheckPeersEvery = 20ms;
// How long to keep waiting after a peer is gone, because its last messages may still be in transit.
constexpr auto kDrainTime = 100ms;
// How long to wait for the launcher to react to a failed peer. The launcher must see the dead rank as the
// first failure, not a survivor that threw because of it.
constexpr auto kLauncherWordTime = 3s;
// Without a launcher, a wait this long connects to the peer. Only an endpoint detects the death of a peer on
// another host, and a receive does not create one.
constexpr auto kConnectToWatchAfter = 1s;
// On EFA, even an endpoint notices a death only when it sends, so such a wait probes the peer this often.
// UCX's keepalive would need the handshake that the library turns off.
constexpr auto kProbeEvery = 2s;

}  // namespace

[[gnu::noinline]] void Waiter::take_break() {
    turns_left_ = kTurnsPerBreak;
    session_.check();
    const Clock::time_point now = Clock::now();
    if (began_ == Clock::time_point()) {
        began_ = idle_since_ = now;
        next_check_ = now + kCheckPeersEvery;
        announced_ = session_.launcher() != nullptr;
        if (announced_) session_.launcher()->set_waiting(true);
    }
    if (deadline_.passed(now)) {
        throw Timeout(fmt::format("rank {} waited {} s for {} in {}", session_.roster().rank,
                                  deadline_.seconds(), awaited(), deadline_.activity()));
    }
    if (std::exchange(moved_, false)) {
        idle_since_ = now;
        return;
    }
    if (now >= next_check_) {
        next_check_ = now + kCheckPeersEvery;
        if (session_.interrupted())
            throw Interrupted(fmt::format("{} was interrupted", deadline_.activity()));
        look_at_peers(now);
    }
    rest(now - idle_since_, deadline_.left(now));
}

void Waiter::rest(Clock::duration idle, Clock::duration longest) {
    if (session_.spins() && idle < kSpinBeforeYield) return;
    if (idle < (session_.spins() ? kSpinBeforeSleep : kYieldBeforeSleep)) {
        ::sched_yield();
        return;
    }
    LauncherChannel* const launcher = session_.launcher();
    std::array<pollfd, 2> watched = {
        {{session_.event_fd(), POLLIN, 0}, {launcher != nullptr ? launcher->news_fd() : -1, POLLIN, 0}}};
    if (session_.has_events() && ucp_worker_arm(session_.worker()) == UCS_OK) {
        longest = std::min(longest, std::clamp<Clock::duration>(idle, kCheckPeersEvery, kLongestSleep));
    } else if (idle < 1ms) {
        ::sched_yield();
        return;
    } else {
        // No event will end this wait, so poll. Either the worker has no events, or arming failed, as it does
        // while a peer's queue is full.
        watched[0].fd = -1;
        longest = std::min<Clock::duration>({longest, idle / 16, 2ms});
        if (ucp_worker_progress(session_.worker()) != 0) {
            moved_ = true;
            return;
        }
    }
    sleep_on(watched, longest);
    if (watched[1].revents != 0) launcher->clear_news();
    // Without events, a long wait wakes hundreds of times a second. A round of spinning after each sleep
    // would keep the core busy.
    if (!session_.has_events()) turns_left_ = 1;
}

void Waiter::look_at_peers(Clock::time_point now) {
    const Roster& roster = session_.roster();
    Links& links = session_.links();
    if (session_.launcher() == nullptr) links.discard_probes();
    if (peer_ == kNoPeer || (peer_ == kAnySource && roster.size() == 1)) return;
    const bool any = peer_ == kAnySource;
    int failed = kNoPeer;
    for (int peer = any ? 0 : peer_; peer < (any ? roster.size() : peer_ + 1); ++peer) {
        if ((any && peer == roster.rank) || session_.has_finished(peer)) continue;
        links.consult_beacon(peer);
        if (session_.launcher() == nullptr && !links[peer].sees_beacon &&
            now - began_ > kConnectToWatchAfter) {
            links.endpoint(peer);
            if (!session_.has_events() && now >= next_probe_) {
                next_probe_ = now + kProbeEvery;
                links.probe(peer);
            }
        }
        if (links[peer].state != LinkState::failed) return;
        failed = peer;
    }

    if (!hopeless_since_) hopeless_since_ = now;
    const bool word_is_due = failed != kNoPeer && session_.launcher() != nullptr;
    if (now - *hopeless_since_ < (word_is_due ? kLauncherWordTime : kDrainTime)) return;
    const std::string needs =
        fmt::format("rank {} needs {} in {}, but ", roster.rank, awaited(), deadline_.activity());
    if (failed == kNoPeer) {
        throw PeerFinished(needs + (any ? "all others have exited" : "that rank has exited"), peer_);
    }
    throw PeerFailed(needs + (any ? "all others are gone" : "its link failed: " + links[failed].failure),
                     peer_);
}

std::string Waiter::awaited() const {
    if (peer_ == kNoPeer) return "the other ranks";
    return peer_ == kAnySource ? "any rank" : session_.roster().name(peer_);
}

void throw_for_failed_link(Session& session, int peer, Deadline& deadline) {
    for (Waiter waiter(session, deadline, peer);;) waiter.turn();
}

void throw_for_unknown_link(Session& session, const std::string& reason, Deadline& deadline) {
    const Clock::time_point end = Clock::now() + kLauncherWordTime;
    Waiter waiter(session, deadline, kNoPeer);
    while (session.launcher() != nullptr && Clock::now() < end) waiter.turn();
    throw PeerFailed(fmt::format("a link failed in {}: {}", deadline.activity(), reason), kAnySource);
}

}  // namespace rankrun::comm
