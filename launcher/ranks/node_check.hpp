// --node-check: the user's command, which says whether this node is fit for an attempt.
#pragma once

#include "ranks/rank_set.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

class NodeCheck {
public:
    /// `done` gets why the node is unfit, or "". It is called from the loop, unless this is gone by then.
    /// The command is killed at the limit. Throws if it cannot be started.
    NodeCheck(EventLoop& loop, RankSet& children, const std::vector<std::string>& command,
              const os::Environment& environment, Duration limit, std::function<void(std::string)> done);
    NodeCheck(const NodeCheck&) = delete;
    NodeCheck& operator=(const NodeCheck&) = delete;
    ~NodeCheck() { children_.watch_helper(0, {}); }

private:
    bool read_some();
    void finish(const std::string& what);

    RankSet& children_;
    std::function<void(std::string)> done_;
    os::UniqueFd output_;
    std::optional<Watch> readable_;
    std::string tail_;
    pid_t pid_ = 0;
    Timer deadline_;
};

}  // namespace rankrun::launcher
