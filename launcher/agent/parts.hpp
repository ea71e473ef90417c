// The parts of an agent that last across attempts. The attempts and the detectors work through them.
#pragma once

#include "agent/setup.hpp"
#include "ranks/debugger.hpp"
#include "ranks/front.hpp"
#include "ranks/input.hpp"
#include "ranks/mpi_leftovers.hpp"
#include "ranks/output/forwarder.hpp"
#include "ranks/placer.hpp"
#include "ranks/rank_starter.hpp"
#include "ranks/tasks/task_placer.hpp"
#include "ranks/tasks/task_ranks.hpp"
#include "serve/pmix/server.hpp"
#include "serve/pmix/store.hpp"

namespace rankrun::launcher {

struct LocalRank {
    RankView view;           ///< what the launcher knows without inspecting the rank's processes
    std::set<int> gpus;      ///< as the agent numbers them
    std::set<int> own_gpus;  ///< as the rank's task numbers them, which differs under a device cgroup
    std::optional<GpuVisibility> guess;  ///< the result of Placer::guess_for()
    std::string fence;                   ///< the result of Servers::fence_of()
};

struct AgentParts {
    Setup& setup;
    Lifeline& front;
    EventLoop& loop;
    std::function<void(Event)> to_hub;
    std::function<void()> release_held;
    std::function<void(ProcId, RankSign)> on_sign;
    std::function<std::vector<LocalRank>()> local_ranks;  ///< of the current attempt
    std::function<bool()> leads;                          ///< whether the hub runs here
    rlimit open_files;                                    ///< the limit before rankrun raised it

    RankInput input;
    Forwarder output;
    RankSet& ranks;
    TaskRanks* tasks;  ///< the same as `ranks` if tasks share this launcher, and otherwise null
    RankStarter starter;
    /// While this is set, events for the hub queue here, in order, until release_held() is called.
    std::optional<std::vector<Event>> held;
    std::vector<Program> programs;  ///< one for each of Setup::commands
    std::unique_ptr<Placer> placer;
    TaskPlacer* task_placer = nullptr;  ///< the same as `placer` if tasks share this launcher
    std::optional<Debugger> debugger;

    HubCalls hub_calls{to_hub};
    ServerHooks server_hooks{
        .hub = hub_calls,
        .fail_rank = [this](ProcId id, Reason reason, int code,
                            const std::string& what) { ranks.fail_rank(id, reason, code, what); },
        .print = [this](ProcId id, int stream,
                        std::string text) { return output.print(id, stream, std::move(text)); },
        .pid_of = [this](ProcId id) { return ranks.pid_of(id); },
        .on_pmi_name = [this](const std::string& name) { setup.folders.expect_mpich(name); },
        .on_sign = on_sign,
        .heartbeat = std::chrono::ceil<Duration>(Clock::duration(setup.spec.timeouts.hang) / 5)};
    PmixStore pmix_store = PmixStore::hash;
    PmixServer pmix{loop, setup.folders, server_hooks};
};

}  // namespace rankrun::launcher
