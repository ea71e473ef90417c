// A rank's end of the control socket to its launcher (bootstrap/wire/control.hpp).
//
// A background thread reads the socket, sends the heartbeats and watches the progress deadline, so all three
// continue while the program computes. The thread sleeps in between. The program's thread checks
// needs_attention(), which costs one atomic load, and polls news_fd() when it sleeps in a wait.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "deadline.hpp"
#include "os/unique_fd.hpp"
#include "rankrun/comm/errors.hpp"
#include "wire/control.hpp"
#include "wire/frames.hpp"

namespace rankrun::comm {

class LauncherChannel {
public:
    /// Connects to the launcher. Returns null if RANKRUN_CONTROL is not set.
    static std::unique_ptr<LauncherChannel> open(std::chrono::milliseconds limit);
    LauncherChannel(const std::string& path, int launch_rank, std::chrono::milliseconds limit);
    LauncherChannel(const LauncherChannel&) = delete;
    LauncherChannel& operator=(const LauncherChannel&) = delete;
    ~LauncherChannel();

    const control::Welcome& welcome() const { return welcome_; }
    int launch_rank() const { return launch_rank_; }
    /// Returns whether `rank` and `size` match the rank and job size that this launcher gave the process.
    bool describes(int rank, int size) const;
    /// Sends a message. If that fails, the launcher is later reported as lost.
    void send(const control::ToLauncher& message);

    /// Returns a flag that is set when an epoch is revoked, the launcher is lost, or the time given to
    /// remind_after() has passed.
    const std::atomic<bool>& needs_attention() const { return attention_; }
    void clear_attention() { attention_.store(false); }
    int news_fd() const { return news_.get(); }
    /// Drains news_fd(). Call this before reading the state below, or an update could be missed.
    void clear_news();
    /// Sleeps until the state below may have changed, or for at most `longest`.
    void await_news(Clock::duration longest);

    bool is_lost() const;
    void throw_if_lost() const;
    std::optional<Revoked> revocation(std::uint32_t epoch) const;
    bool has_finished(int launch_rank) const;
    std::optional<control::Epoch> take_epoch();
    std::optional<bool> take_verdict(std::uint32_t epoch);

    void remind_after(Clock::duration delay);
    bool take_reminder();

    /// Sets the progress deadline; zero turns it off. Returns the previous interval.
    std::chrono::milliseconds expect_progress(std::chrono::milliseconds within);
    void set_waiting(bool waiting) { waiting_.store(waiting, std::memory_order_relaxed); }

private:
    static constexpr Clock::time_point kNever = Clock::time_point::max();

    void read_welcome(std::chrono::milliseconds limit);
    bool receive();
    void serve();
    void take_in(control::ToRank message);
    Clock::time_point do_what_is_due();
    void wake_thread_by(Clock::time_point time);

    int launch_rank_;
    control::Welcome welcome_;
    os::UniqueFd socket_;
    os::UniqueFd news_;  // an eventfd by which the background thread wakes the program
    os::UniqueFd poke_;  // an eventfd by which the program wakes the background thread
    wire::FrameReader frames_{control::kToRankLimit};
    std::atomic<bool> attention_ = false;
    std::atomic<bool> waiting_ = false;
    std::atomic<bool> stopping_ = false;
    std::mutex send_mutex_;

    mutable std::mutex mutex_;  // guards all members below
    std::optional<std::string> loss_;
    std::optional<control::Revoke> revoke_;
    std::optional<control::Epoch> epoch_;
    std::optional<control::Verdict> verdict_;
    std::set<int> finished_;
    bool reminded_ = false;
    std::chrono::milliseconds promise_{0};
    bool promise_extended_ = false;
    Clock::time_point next_heartbeat_ = kNever;
    Clock::time_point reminder_ = kNever;
    Clock::time_point stall_ = kNever;
    Clock::time_point thread_wakes_ = kNever;

    std::thread thread_;
};

}  // namespace rankrun::comm
