// The parts of an agent that outlive attempts.
#pragma once

#include "agent/setup.hpp"
#include "ranks/debugger.hpp"
#include "ranks/front.hpp"
#include "ranks/hang_watch.hpp"
#include "ranks/input.hpp"
#include "ranks/mpi_leftovers.hpp"
#include "ranks/output/forwarder.hpp"
#include "ranks/starter.hpp"
#include "serve/pmix/server.hpp"
#include "serve/pmix/store.hpp"

namespace rankrun::launcher {

struct AgentParts {
    Setup& setup;
    Lifeline& front;
    EventLoop& loop;
    std::function<void(Event)> to_hub;
    rlimit open_files;  ///< as the caller had it

    RankInput input;
    Forwarder output;
    RankSet ranks;
    Starter starter;
    HangWatch hangs;
    std::vector<Program> programs;  ///< one for each app
    std::optional<Placer> placer;
    std::optional<Debugger> debugger;

    HubCalls hub_calls{to_hub};
    ServerHooks server_hooks{
        .hub = hub_calls,
        .fail_rank = [this](ProcId id, Reason reason, int code,
                            const std::string& what) { ranks.fail_rank(id, reason, code, what); },
        .print = [this](ProcId id, int stream,
                        std::string text) { return output.print(id, stream, std::move(text)); },
        .pid_of = [this](ProcId id) { return ranks.pid_of(id); },
        .on_pmi_name = [this](const std::string& name) { setup.folders.expect_mpich(name); }};
    PmixStore pmix_store = PmixStore::hash;
    PmixServer pmix{loop, setup.folders, server_hooks};
};

}  // namespace rankrun::launcher
