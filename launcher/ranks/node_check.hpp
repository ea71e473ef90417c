// --node-check: the user's command, which says whether this node is fit for an attempt.
#pragma once

#include "ranks/rank_set.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

class NodeCheck {
public:
    /// `done` gets why the node is unfit, or "". It is called from the loop, unless this is gone by then.
    /// The command is not started while `children` are paused, and is killed at the limit.
    NodeCheck(EventLoop& loop, RankSet& children, const std::vector<std::string>& command,
              const os::Environment& environment, Duration limit, std::function<void(std::string)> done);
    NodeCheck(const NodeCheck&) = delete;
    NodeCheck& operator=(const NodeCheck&) = delete;
    ~NodeCheck();

private:
    // The command's file system may stall, so background work finds it and sits its exec out. That work may
    // outlast the check.
    struct Command {
        os::Environment environment;
        std::optional<Program> program;
        std::string error;  // why there is none
        std::optional<Spawn> spawn;
        bool wanted = true;
    };
    void start();
    void on_exit(int code);
    bool read_some();
    void finish(const std::string& what);

    EventLoop& loop_;
    RankSet& children_;
    Duration limit_;
    std::function<void(std::string)> done_;
    std::shared_ptr<Command> command_;
    os::UniqueFd output_;
    std::optional<Watch> readable_;
    std::string tail_;
    Timer deadline_, next_try_;
};

}  // namespace rankrun::launcher
