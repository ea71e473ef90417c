// One attempt's jobs on this launcher: the one that was asked for, and those that its ranks spawn.
#pragma once

#include "agent/local_job.hpp"

namespace rankrun::launcher {

class Attempt {
public:
    /// Has job 0 started.
    Attempt(AgentParts& parts, const Launch& first);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    const Launch& launch() const { return jobs_.at(0).launch(); }
    LocalJob& job(int number) { return jobs_.at(number); }
    bool has_ranks() const;
    std::set<ProcId> users_of(int gpu) const;
    std::vector<LocalRank> local_ranks() const;
    /// Starts no more ranks.
    void halt();

    void obey(const Launch& spawned);
    void obey(const StartJob& start) {
        halted_ || !jobs_.contains(start.job) ? void() : job(start.job).start();
    }
    void obey(const JobOver& over);
    void obey(const Respawn& respawn) { job(0).respawn(respawn.rank); }
    void obey(const TellRanks& tell) { job(0).tell(tell); }
    void obey(const PortOpen& /*open*/) { job(0).on_port_open(); }
    void obey(const ModexRequest& request) { parts_.pmix.obey(request); }
    void obey(const RanksDied& died) { parts_.pmix.obey(died); }
    void obey(const auto& reply) { parts_.hub_calls.obey(reply); }

private:
    AgentParts& parts_;
    std::map<int, LocalJob> jobs_;
    bool halted_ = false;
};

}  // namespace rankrun::launcher
