// All the servers that one attempt's ranks talk to on this launcher.
#pragma once

#include "ranks/job_folders.hpp"
#include "ranks/variables.hpp"
#include "serve/control_server.hpp"
#include "serve/pmi1_server.hpp"
#include "serve/pmix/gate.hpp"

namespace rankrun::launcher {

class Servers {
public:
    /// `pmix` gives the process's one PMIx server, and is called only if a rank or a peer needs that.
    Servers(EventLoop& loop, const Launch& launch, const Seat& seat, JobFolders& folders, HangWatch& hangs,
            const ServerHooks& hooks, std::function<PmixServer&()> pmix);
    Servers(const Servers&) = delete;
    Servers& operator=(const Servers&) = delete;
    ~Servers();

    /// The variables that lead every rank here.
    Assignment addresses() const;
    /// The rank's end of a new PMI-1 socket.
    os::UniqueFd open_pmi(int rank) { return pmi1_.open(rank); }
    /// Handles the last words of a rank that has died, and fills in how far it got.
    void retire(RankEnded& ended);

    void obey(const TellRanks& tell) { control_.tell(tell.message); }
    void obey(const Fence& fence) {
        fence.protocol == Protocol::pmi1 ? pmi1_.complete(fence) : pmix().complete(fence);
    }
    void obey(const ModexRequest& request) { pmix().answer(request); }
    void obey(const ModexReply& reply) { pmix().complete(reply); }

private:
    PmixServer& pmix();

    const Launch& launch_;
    const Seat& seat_;
    const JobFolders& folders_;
    std::function<PmixServer&()> start_pmix_;
    PmixServer* pmix_ = nullptr;  // once it serves this attempt
    ControlServer control_;
    Pmi1Server pmi1_;
    PmixGate gate_;
};

}  // namespace rankrun::launcher
