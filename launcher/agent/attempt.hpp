// One attempt's ranks on this launcher: their plan, the servers that they talk to, and starting them.
#pragma once

#include <deque>

#include "agent/placer.hpp"
#include "agent/rank_input.hpp"
#include "agent/setup.hpp"
#include "context/rank_environment.hpp"
#include "output/forwarder.hpp"
#include "serve/control_server.hpp"
#include "serve/pmi1_server.hpp"
#include "serve/pmix_gate.hpp"
#include "supervision/rank_set.hpp"
#include "supervision/spawn.hpp"

namespace rankrun::launcher {

/// What outlives attempts, and belongs to the agent.
struct Workshop {
    EventLoop& loop;
    Setup& setup;
    Placer& placer;
    const Program& program;
    RankInput& input;
    Forwarder& output;
    RankSet& ranks;
    HangWatch& hangs;
    std::optional<PmixServer>& pmix;
    ServerHooks hooks;
    pid_t foreground_group;
    rlimit open_files;  ///< as the caller had it
};

class Attempt {
public:
    /// Plans, and queues every rank to be started. `seat` is one of `launch`'s.
    Attempt(Workshop workshop, Launch launch, Seat seat);

    const Launch& launch() const { return launch_; }
    void respawn(int rank);
    /// Starts no more ranks.
    void halt();
    /// Fills in what this attempt knows of a rank that has died.
    void retire(RankEnded& ended);
    std::set<int> users_of(int gpu);

    void tell_ranks(const control::ToRank& message) { control_.tell(message); }
    void complete(const Fence& fence);
    /// Starts the PMIx server for this attempt, unless that is done.
    PmixServer& pmix();

private:
    struct Start {
        int rank = 0;
        bool reads_terminal = false;
        placement::Binding binding;
        placement::BindResult bound;
        std::optional<Spawn> spawn;  // last, since the child uses the rest
    };
    os::Environment shared_environment();
    void start_some();
    void begin(Start& start);
    void enlist(Start& start);
    void require_descriptors(int sockets_per_rank) const;
    void warn(const std::vector<std::string>& warnings) const;
    os::Environment environment_for(int index);
    placement::RankPlan& plan_of(int rank) {
        return plan_.ranks.at(static_cast<std::size_t>(rank - seat_.first_rank));
    }

    Workshop shop_;
    Launch launch_;
    Seat seat_;
    placement::Plan plan_;
    ControlServer control_;
    Pmi1Server pmi1_;
    PmixGate gate_;
    std::uint16_t pmix_port_ = 0;

    os::Environment shared_;  // the user's variables, and the servers' addresses
    os::UniqueFd terminal_;
    std::deque<int> waiting_;
    Timer starter_;
    bool warned_of_binding_ = false, halted_ = false;
};

}  // namespace rankrun::launcher
