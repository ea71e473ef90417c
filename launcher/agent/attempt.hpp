// One attempt's ranks on this launcher: their plan, their variables, and the servers that they talk to.
#pragma once

#include "agent/parts.hpp"
#include "serve/servers.hpp"

namespace rankrun::launcher {

class Attempt {
public:
    /// Plans, and has every rank started once its files are open. `seat` is one of `launch`'s.
    Attempt(AgentParts& parts, Launch launch, Seat seat);

    const Launch& launch() const { return launch_; }
    Servers& servers() { return servers_; }

    Starter::Recipe recipe_for(int rank);
    void on_running(int rank, pid_t pid);
    void respawn(int rank);
    /// Starts no more ranks.
    void halt();
    /// Fills in what this attempt knows of a rank that has died.
    void retire(RankEnded& ended);
    std::set<ProcId> users_of(int gpu);

private:
    ServerHooks hooks() const;
    PmixServer& pmix_server();
    os::Environment shared_environment(std::size_t app);
    void require_descriptors(int sockets_per_rank) const;
    void warn(const std::vector<std::string>& warnings) const;
    placement::RankPlan& plan_of(int rank) {
        return plan_.ranks.at(static_cast<std::size_t>(rank - seat_.first_rank));
    }

    AgentParts& parts_;
    const Setup& setup_;
    Launch launch_;
    Seat seat_;
    placement::Plan plan_;
    Servers servers_;
    std::vector<os::Environment> shared_;  // by app: the user's variables, and the servers' addresses
    os::UniqueFd terminal_;
    std::shared_ptr<bool> halted_ = std::make_shared<bool>(false);  // the wait for the files may outlast this
};

}  // namespace rankrun::launcher
