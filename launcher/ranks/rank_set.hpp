// The agent's rank processes. RankSet signals them, reaps them, and ends them together with every process
// that they started.
//
// Each rank leads a process group, so that a stop signal also reaches a program behind a wrapper script. The
// exception is a rank that reads the terminal: it has to be in the foreground group, together with the front.
//
// stop() goes through the phases below. In any phase, it is done as soon as this process has no child left.
//
//     saving       the ranks have been sent the --save-signal, or are given time to end by themselves
//     lingering    the ranks have ended by themselves, and their helper processes get a moment to finish
//     stopping     the ranks have been sent the stop signal
//     sweeping     the processes that the ranks left behind have been sent SIGTERM
//     killing      every remaining process has been sent SIGKILL
//
//     From         To          When
//     saving       stopping    the ranks are gone, the grace period is over, or stop_services() is called
//     lingering    stopping    the helpers' moment is over
//     stopping     sweeping    the ranks are gone
//     stopping     killing     a new grace period, which stopping and sweeping share, is over
//     sweeping     killing     that same grace period is over
//     any          killing     hurry() is called
//
// A --service gets its stop signal only at stop_services(), and then has a grace period of its own.
//
// A process that survives SIGKILL for 30 s is given up on and reported. None of this blocks the event loop.
#pragma once

#include <map>
#include <set>

#include "io/event_loop.hpp"
#include "job/orders.hpp"
#include "job/wording.hpp"
#include "ranks/cgroup.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"

namespace rankrun::launcher {

class RankSet {
public:
    struct Handlers {
        /// Called when a rank has died but is still in the set. Its servers can then read its last messages,
        /// and may still fail it because of them.
        std::function<void(RankEnded&)> on_death;
        std::function<void(RankEnded)> on_end;
        std::function<void(ProcId, RankSign)> on_sign;  ///< a signal has stopped or continued the rank
        std::function<void(const std::string&)> on_notice;
        std::function<void()> on_only_services;  ///< during a stop(), all other ranks have ended
    };

    struct Kind {
        bool in_foreground = false;
        bool recovers = false;  ///< if it fails, its whole process group is killed at once, to free its GPU
        bool was_made_to_ignore = false;  ///< it was started with USR1 and USR2 ignored
        bool is_service = false;
    };

    RankSet(EventLoop& loop, Duration grace, Handlers handlers);
    /// The virtual methods are overridden for ranks that other processes fork; see
    /// ranks/tasks/task_ranks.hpp.
    virtual ~RankSet() = default;

    void add(ProcId id, pid_t pid, const Kind& kind);
    /// Removes a process that never executed its program. Its end is not reported.
    void forget(ProcId id);
    /// Watches one child that is not a rank, and passes its exit code to `on_end`. A pid of 0 ends the watch.
    void watch_helper(pid_t pid, std::function<void(int code)> on_end) { helper_ = {pid, std::move(on_end)}; }
    /// Returns 0 if the rank is not running.
    virtual pid_t pid_of(ProcId id) const { return ranks_.contains(id) ? ranks_.at(id).pid : 0; }
    /// Reaps all children that have changed state. It starts with `first`, the child that SIGCHLD named,
    /// because that one died first.
    void reap(pid_t first);
    /// Records how much GPU memory a rank and its descendants currently hold. The peak is reported when the
    /// rank ends.
    virtual void note_gpu_memory(pid_t pid, std::int64_t bytes);
    /// Kills a rank, and reports its end with this reason, code and text instead of its exit status.
    virtual void fail_rank(ProcId id, Reason reason, int code, const std::string& what);

    /// Notes that CommandTraits::traps_only_other_signals holds for the ranks' scripts.
    void expect_no_trap_for_usr() { traps_only_other_signals_ = true; }
    /// Forwards a signal that the launcher received to the ranks that have not received it themselves.
    virtual void forward(const Signal& signal);
    /// Sends a signal to the chosen ranks, and returns the ranks that it was sent to.
    virtual std::vector<ProcId> signal(const RankList& chosen, int signal);
    /// Whether the rank, or a process below it, has a handler for the signal.
    bool handles(ProcId id, int signal) const;
    /// Holds or releases the ranks. Held ranks are stopped, and no signal except SIGKILL affects them.
    virtual void hold(bool held);
    /// Whether the ranks are held, or suspended by the user. No process should be started then.
    bool paused() const { return held_ || suspended_; }
    bool is_stopping() const { return phase_ != Phase::running; }
    /// Ends the ranks and then their descendants. `done` gets the processes that SIGKILL did not end.
    virtual void stop(const StopRanks& how, std::function<void(const std::vector<Process>&)> done);
    /// Lets the services be stopped. A stop() without `services_wait` does that by itself.
    void stop_services();
    /// From now on, ranks may take as long as they like to end. Slurm has its own limit.
    void lift_grace();
    /// Skips the rest of a stop()'s grace period, and kills everything at once.
    virtual void hurry();

protected:
    const Handlers& handlers() const { return handlers_; }
    Duration grace() const { return grace_; }

private:
    enum class Phase { running, saving, stopping, lingering, sweeping, killing };
    struct Rank : Kind {
        pid_t pid = 0;
        Clock::time_point started;
        bool ignores_stop = false;  ///< it has got a stop signal, and ignores it
        std::optional<RankEnded> verdict;
        std::optional<Timer> deadline;
        std::optional<std::int64_t> max_gpu_bytes;
    };

    void end(ProcId id, int wait_status, std::optional<Usage> usage = std::nullopt);
    void send(const Rank& process, int signal, bool with_descendants);
    void send_to_all(const Signal& signal);
    void send_stop(Rank& process, int signal, bool has_it);
    void on_timer();
    void release_services();
    void ask_to_stop(int signal);
    void advance(bool time_is_up);
    void signal_leftovers() const;

    EventLoop& loop_;
    Duration grace_;
    Handlers handlers_;
    std::map<ProcId, Rank> ranks_;
    std::map<pid_t, ProcId> by_pid_;
    std::pair<pid_t, std::function<void(int)>> helper_;
    MemoryKills memory_kills_;

    Phase phase_ = Phase::running;
    bool held_ = false, suspended_ = false, traps_only_other_signals_ = false;
    int stop_signal_ = 0;  // the stop signal that the process groups in `told_` have received
    int withheld_ = 0;     // the stop signal that the services have yet to get
    bool services_wait_ = true, has_told_of_services_ = false;
    std::set<pid_t> told_;
    std::function<void(const std::vector<Process>&)> done_;
    Timer timer_, sweeper_;
};

}  // namespace rankrun::launcher
