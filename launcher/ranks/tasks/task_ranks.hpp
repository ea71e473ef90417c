// The ranks of an agent that tasks share. Each task's shim forks and reaps its own rank, so this class passes
// every request about such a rank on to the shim. Spawned ranks are the agent's own children, and are left to
// the base class.
#pragma once

#include <deque>

#include "io/connection.hpp"
#include "ranks/rank_starter.hpp"
#include "ranks/tasks/messages.hpp"

namespace rankrun::launcher {

class TaskRanks : public RankSet {
public:
    struct TaskHandlers {
        std::function<void(ProcId, pid_t)> on_running;
        std::function<void(Notice)> on_notice;
        /// A task has got a stop signal, or a warning signal while it had no running rank.
        std::function<void(const Signal&)> on_signal;
        /// A task has been killed. Its rank, if it had one, is reported as ended after this call.
        std::function<void(int id)> on_lost;
    };
    /// Takes over the sockets of `tasks`.
    TaskRanks(EventLoop& loop, Duration grace, Handlers handlers, TaskHandlers task_handlers,
              std::vector<Task>& tasks);

    void assign_input(bool is_elsewhere) { send_to_all(AssignInput{is_elsewhere}); }
    /// `start` needs only its attempt and its folders filled in.
    void start(std::size_t task, int rank, const RankStarter::RankSetup& setup, StartRank start);
    /// Tells a task to check its own GPUs. `on_news` gets the results, and the rank that the task is running.
    using OnGpuNews = std::function<void(const Placer::Health&, std::optional<ProcId>)>;
    void watch_gpus(std::size_t task, OnGpuNews on_news);

    /// Returns the task that last ran `rank`.
    std::size_t task_of(int rank) const;
    /// Lets a task whose rank has ended exit with that rank's code. The last task is kept, because Slurm
    /// would kill the agent without it.
    void release(std::size_t task);
    bool are_all_released() const;
    /// Returns the ranks that have ended, but whose tasks have not been released.
    std::vector<int> unreleased_ranks() const;
    /// Lets all tasks exit. `code_for` turns the exit code of a rank that ended by itself into its task's.
    void let_exit(const std::function<int(std::optional<int>)>& code_for);

    pid_t pid_of(ProcId id) const override;
    void note_gpu_memory(pid_t pid, std::int64_t bytes) override;
    void fail_rank(ProcId id, Reason reason, int code, const std::string& what) override;
    void forward(const Signal& signal) override;
    std::vector<ProcId> signal(const RankList& chosen, int signal) override;
    void hold(bool held) override;
    void stop(const StopRanks& how, std::function<void(const std::vector<Process>&)> done) override;
    void hurry() override;

private:
    struct Link {
        int id = 0;
        bool has_own_pids = false;
        os::UniqueFd descriptors;
        std::optional<Channel> channel;
        OnGpuNews on_gpu_news;
        bool stopping = false, released = false;

        // These describe the task's latest rank.
        int rank = -1;
        bool live = false;
        pid_t pid = 0;
        Time started;
        std::optional<RankEnded> verdict;
        std::optional<std::int64_t> max_gpu_bytes;
        std::optional<int> own_code;

        void send(const TaskOrder& order);
    };
    /// Returns the task that is running this rank, or nothing.
    std::optional<std::size_t> find(ProcId id) const;
    void send_to_all(const TaskOrder& order);
    void check_stopped();

    void take(Link& link, const RankRuns& runs);
    void take(Link& link, const RankChanged& changed);
    void take(Link& link, RankExited exited);
    void take(Link& link, const TaskIdle& idle);
    void take(Link& link, const TaskSignalled& signalled);
    static void take(Link& link, const GpuNews& news);
    void take(Link& link, const Notice& notice);
    static void take(Link& link, const StopRequest& error);
    void lose(Link& link);

    EventLoop& loop_;

    TaskHandlers task_handlers_;
    std::deque<Link> links_;
    std::function<void(const std::vector<Process>&)> done_;
    std::optional<std::vector<Process>> stuck_;  // set once the base class has stopped its own
    Timer stop_deadline_;
};

}  // namespace rankrun::launcher
