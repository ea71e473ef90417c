// The jobs of one attempt on this launcher: job 0, which the user asked for, and any jobs that its ranks
// spawn.
#pragma once

#include "agent/local_job.hpp"

namespace rankrun::launcher {

class Attempt {
public:
    /// Creates job 0, and begins to start its ranks.
    Attempt(AgentParts& parts, const Launch& first);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    const Launch& launch() const { return jobs_.at(0).launch(); }
    LocalJob& job(int number) { return jobs_.at(number); }
    bool has_ranks() const;

    std::vector<LocalRank> local_ranks() const;
    /// Prevents any more ranks from starting.
    void halt();

    void execute(const Launch& spawned);
    void execute(const StartJob& start) {
        if (!halted_ && jobs_.contains(start.job)) job(start.job).start();
    }
    void execute(const JobOver& over);
    void execute(const Respawn& respawn) { job(0).respawn(respawn.rank); }
    void execute(const TellRanks& tell) { job(0).tell(tell); }
    void execute(const PortOpen& /*open*/) { job(0).on_port_open(); }
    void execute(const Imports& imports) { job(0).keep_warm(imports.log); }
    void execute(const ModexRequest& request) { parts_.pmix.execute(request); }
    void execute(const RanksDied& died) { parts_.pmix.execute(died); }
    void execute(const auto& reply) { parts_.hub_calls.execute(reply); }

private:
    AgentParts& parts_;
    std::map<int, LocalJob> jobs_;
    bool halted_ = false;
};

}  // namespace rankrun::launcher
