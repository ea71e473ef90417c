// All the servers that one job's ranks talk to on this launcher.
#pragma once

#include "job/spec.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/variables.hpp"
#include "serve/control_server.hpp"
#include "serve/pmi/server.hpp"
#include "serve/pmix/gate.hpp"
#include "serve/rrun/server.hpp"

namespace rankrun::launcher {

class Servers {
public:
    /// `open_pmix` is PmixGate's.
    Servers(EventLoop& loop, const JobSpec& spec, ServedJob job, JobFolders& folders, HangWatch& hangs,
            const ServerHooks& hooks, PmixDisconnects& disconnects, PmixGate::OpenServer open_pmix);
    Servers(const Servers&) = delete;
    Servers& operator=(const Servers&) = delete;
    ~Servers() { gate_.hang_up(); }

    /// The variables that lead every rank here.
    Assignment addresses() const;
    PmiServer& pmi() { return pmi_; }
    PmixGate& gate() { return gate_; }
    /// Handles the last words of a rank that has died, and fills in how far it got.
    void retire(RankEnded& ended);
    /// Such as "a PMIx fence", if the rank waits in one; else empty.
    std::string fence_of(int rank) const;
    void tell(const control::ToRank& message) { control_.value().tell(message); }

private:
    const JobFolders& folders_;
    std::optional<ControlServer> control_;  // a spawned job has none, as it takes no part in recovery
    PmiServer pmi_;
    RrunServer rrun_;
    PmixGate gate_;
};

}  // namespace rankrun::launcher
