// The agent's rank processes: signalling them, reaping them, and ending them with all that they started.
//
// Each rank leads a process group, so that a signal to stop reaches the program behind a wrapper script. Only
// rank 0 on a terminal does not: it has to be in the foreground group, with the front, to read from it.
#pragma once

#include <map>
#include <set>

#include "link/messages.hpp"
#include "options/values.hpp"
#include "supervision/cgroup.hpp"
#include "supervision/event_loop.hpp"
#include "supervision/process_tree.hpp"
#include "supervision/signals.hpp"

namespace rankrun::launcher {

class RankSet {
public:
    struct Handlers {
        /// The rank has died, and is still in the set: its servers may yet condemn it for its last words.
        std::function<void(RankEnded&)> on_death;
        std::function<void(RankEnded)> on_end;
        std::function<void(int rank, bool stopped)> on_stop;
    };

    RankSet(EventLoop& loop, Duration grace, Handlers handlers);

    /// If `recovers`, the rank's process group dies with it when it fails, to free its GPU.
    void add(int rank, pid_t pid, bool in_foreground, bool recovers);
    /// `first` is the child that SIGCHLD named, and so the one that died first.
    void reap(pid_t first);
    /// Kills a rank, whose end is then reported with this verdict.
    void condemn(int rank, Reason reason, int code, const std::string& what);

    /// Passes on a signal that the launcher got, to those that do not have it already.
    void forward(const Signal& signal);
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
    };

    void end(int rank, int wait_status);
    void send(const Rank& process, int signal, bool with_descendants);
    void ask_to_stop(int signal);
    void advance(bool time_is_up);
    void signal_leftovers() const;

    EventLoop& loop_;
    Duration grace_;
    Handlers handlers_;
    std::map<int, Rank> ranks_;
    std::map<pid_t, int> by_pid_;
    MemoryKills memory_kills_;

    Phase phase_ = Phase::running;
    int stop_signal_ = 0;  // the one that the groups in told_ have had
    std::set<pid_t> told_;
    std::function<void(const std::vector<Process>&)> done_;
    Timer timer_;
};

}  // namespace rankrun::launcher
