// The agent's rank processes: signalling them, reaping them, and ending them with all that they started.
//
// Each rank leads a process group, so that a signal to stop reaches the program behind a wrapper script. Only
// rank 0 on a terminal does not: it has to be in the foreground group, with the front, to read from it.
//
// stop() leads through these phases. From any of them it is done as soon as this process has no child left.
//
//     saving     the ranks have the --save-signal     until they are gone or the grace is over: stopping
//     lingering  the ranks ended by themselves        until their helpers have had a moment: stopping
//     stopping   the ranks have the signal to stop    until they are gone: sweeping
//     sweeping   what they left behind has SIGTERM
//     killing    everything has SIGKILL               entered when the grace of those two is over, or by
//     hurry()
//
// What outlasts SIGKILL by 30 s is given up, and reported. None of this makes the loop wait.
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
        /// The rank has died, and is still in the set: its servers may yet fail it for its last words.
        std::function<void(RankEnded&)> on_death;
        std::function<void(RankEnded)> on_end;
        std::function<void(ProcId, RankSign)> on_sign;  ///< it has stopped, or continued
    };

    RankSet(EventLoop& loop, Duration grace, Handlers handlers);

    /// If `recovers`, the rank's process group dies with it when it fails, to free its GPU.
    void add(ProcId id, pid_t pid, bool in_foreground, bool recovers);
    /// For a process that never became its program. Its end is not reported.
    void forget(ProcId id);
    /// For one child that is no rank: `on_end` gets its exit code. A pid of 0 ends the watch.
    void watch_helper(pid_t pid, std::function<void(int code)> on_end) { helper_ = {pid, std::move(on_end)}; }
    /// 0 if it does not run.
    pid_t pid_of(ProcId id) const { return ranks_.contains(id) ? ranks_.at(id).pid : 0; }
    /// `first` is the child that SIGCHLD named, and so the one that died first.
    void reap(pid_t first);
    /// What a rank's process and its descendants hold now. The most is reported with its end.
    void note_gpu_memory(pid_t pid, std::int64_t bytes);
    /// Kills a rank, whose end is then reported with this verdict.
    void fail_rank(ProcId id, Reason reason, int code, const std::string& what);

    /// Passes on a signal that the launcher got, to those that do not have it already.
    void forward(const Signal& signal);
    /// Returns those that got it.
    std::vector<ProcId> signal(const RankList& chosen, int signal);
    /// While they are held, the ranks are stopped, and no signal but SIGKILL has an effect.
    void hold(bool held);
    /// Whether they are held, or suspended by the user. No process should be started then.
    bool paused() const { return held_ || suspended_; }
    /// Stops the ranks and then their descendants. `done` gets any that SIGKILL did not end.
    void stop(const StopRanks& how, std::function<void(const std::vector<Process>&)> done);
    /// Ends a stop() now, with no more grace.
    void hurry();

private:
    enum class Phase { running, saving, stopping, lingering, sweeping, killing };
    struct Rank {
        pid_t pid = 0;
        bool in_foreground = false, recovers = false;
        Clock::time_point started;
        std::optional<RankEnded> verdict;
        std::optional<Timer> deadline;
        std::optional<std::int64_t> max_gpu_bytes;
    };

    void end(ProcId id, int wait_status, std::optional<Usage> usage = std::nullopt);
    void send(const Rank& process, int signal, bool with_descendants);
    void send_to_all(const Signal& signal);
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
    bool held_ = false, suspended_ = false;
    int stop_signal_ = 0;  // the one that the groups in told_ have had
    std::set<pid_t> told_;
    std::function<void(const std::vector<Process>&)> done_;
    Timer timer_, sweeper_;
};

}  // namespace rankrun::launcher
