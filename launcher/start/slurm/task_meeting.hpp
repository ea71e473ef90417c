// How the tasks of one node find each other. The first task listens on an abstract Unix socket that is named
// after the step. That works even if each task has a container of its own, as long as they share the node's
// network. Each other task connects, and hands over its description, its stdout and stderr, and a socket.
#pragma once

#include "ranks/tasks/messages.hpp"

namespace rankrun::launcher {

class TaskMeeting {
public:
    /// `tasks` are the numbers of the node's tasks, ascending. `options` is any text that must be the same in
    /// all of them. The first task begins to listen at once.
    TaskMeeting(int own, std::vector<int> tasks, std::string options, const HubOptions& job,
                const os::Environment& environment);

    bool is_first() const { return own_ == tasks_.front(); }

    /// For every task but the first. Returns this task's end of its connection to the agent.
    TaskSockets join(const TaskHello& hello) const;

    struct Gathered {
        std::vector<Task> tasks;
        TaskSockets own;  ///< the first task's end of its connection to the agent
        bool may_share_memory = true;
    };
    /// For the first task. Waits for all the others.
    Gathered gather(TaskHello hello);

private:
    std::function<bool()> interruption(std::function<std::vector<int>()> missing) const;
    [[noreturn]] void give_up(const std::vector<int>& missing) const;

    int own_;
    std::vector<int> tasks_;
    std::string options_, address_;
    const HubOptions& job_;
    pid_t task_pid_;
    os::UniqueFd listener_;
};

}  // namespace rankrun::launcher
