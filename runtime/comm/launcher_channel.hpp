// A rank's end of the control socket (wire/control.hpp).
//
// A thread of its own reads the socket, sends the heartbeats and watches the progress deadline, so all of
// that goes on while the program computes. It sleeps unless one of them is due. The program's thread pays
// one load for needs_attention(), and its sleeping waits poll news_fd().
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
    /// Null unless RANKRUN_CONTROL is set.
    static std::unique_ptr<LauncherChannel> open(std::chrono::milliseconds limit);
    LauncherChannel(const std::string& path, int launch_rank, std::chrono::milliseconds limit);
    LauncherChannel(const LauncherChannel&) = delete;
    LauncherChannel& operator=(const LauncherChannel&) = delete;
    ~LauncherChannel();

    const control::Welcome& welcome() const { return welcome_; }
    int launch_rank() const { return launch_rank_; }
    /// Whether the launcher gave this process that place in a job of that size.
    bool describes(int rank, int size) const;
    /// A failure to send shows as a lost launcher.
    void send(const control::ToLauncher& message);

    /// Set when an epoch is revoked, the launcher is lost or the reminder is due.
    const std::atomic<bool>& needs_attention() const { return attention_; }
    void clear_attention() { attention_.store(false); }
    int news_fd() const { return news_.get(); }
    /// Empties news_fd(). Look at the state below after this, not before.
    void clear_news();
    /// Sleeps until there may be news, for `longest` at most.
    void await_news(Clock::duration longest);

    bool is_lost() const;
    void throw_if_lost() const;
    std::optional<Revoked> revocation(std::uint32_t epoch) const;
    bool has_finished(int launch_rank) const;
    std::optional<control::Epoch> take_epoch();
    std::optional<bool> take_verdict(std::uint32_t epoch);

    void remind_after(Clock::duration delay);
    bool take_reminder();

    /// Zero withdraws the promise. Returns the one that this replaces.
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
    os::UniqueFd news_;  // from the thread to the program
    os::UniqueFd poke_;  // from the program to the thread
    wire::FrameReader frames_{control::kToRankLimit};
    std::atomic<bool> attention_ = false;
    std::atomic<bool> waiting_ = false;
    std::atomic<bool> stopping_ = false;
    std::mutex send_mutex_;

    mutable std::mutex mutex_;  // guards all below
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
