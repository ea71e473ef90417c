// --warm-restart: keeps a waiting interpreter for each Python process that this process has started, and uses
// it when that process is started again. Whatever cannot be taken over starts cold, with a notice that says
// why.
#pragma once

#include <map>

#include "ranks/warm/standby.hpp"

namespace rankrun::launcher {

class WarmPool {
public:
    struct Handlers {
        std::function<void(const std::string&)> on_notice;
        /// Whether the ranks are running. While they end, they import modules that the next ones will not
        /// need.
        std::function<bool()> is_calm;
        std::function<void(const std::string&)> on_progress;  ///< may be empty
        std::function<void(std::string log)>
            on_log;  ///< gets the log of rank 0 when it has grown; may be empty
    };
    /// The place of the server of torch's store. A rank's place is its local rank.
    static constexpr int kStore = -1;

    WarmPool(EventLoop& loop, const Scheduler& scheduler, Handlers handlers);
    ~WarmPool();

    /// Returns the pid of the interpreter that has become this process. Returns 0 if the caller must start
    /// the process, with `environment` as this call leaves it.
    pid_t start(int place, const Program& program, os::Environment& environment,
                const placement::RankPlan& plan, const SpawnRequest& request);
    /// On a spare node: prepares for a process like this one, from another node's log.
    void expect(int place, PythonStart like, const std::string& log);

private:
    std::unique_ptr<Standby> make_standby(int place, PythonStart like, bool knows_rank);
    void tick();

    struct Place {
        std::unique_ptr<Standby> standby;
        std::unique_ptr<Standby> previous;  ///< its process may still have to say why it starts cold
        bool is_rank_0 = false, is_guess = false;
    };
    EventLoop& loop_;
    const Scheduler& scheduler_;
    Handlers handlers_;
    std::map<int, Place> places_;
    Timer timer_{loop_, [this] { tick(); }};
};

}  // namespace rankrun::launcher
