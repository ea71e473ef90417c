// All the servers that one job's ranks talk to on this launcher.
#pragma once

#include "job/options.hpp"
#include "ranks/environment.hpp"
#include "ranks/job_folders.hpp"
#include "serve/control_server.hpp"
#include "serve/pmi/server.hpp"
#include "serve/pmix/proxy.hpp"
#include "serve/pmix/store.hpp"
#include "serve/rrun/server.hpp"

namespace rankrun::launcher {

class Servers {
public:
    /// `open_pmix` is passed on to PmixProxy.
    Servers(EventLoop& loop, bool pmi_port, ServedJob job, JobFolders& folders, const ServerHooks& hooks,
            PmixDisconnects& disconnects, PmixProxy::OpenServer open_pmix);
    Servers(const Servers&) = delete;
    Servers& operator=(const Servers&) = delete;
    ~Servers() { proxy_.hang_up(); }

    ServerAddresses addresses(PmixStore store) const;
    PmiServer& pmi() { return pmi_; }
    PmixProxy& proxy() { return proxy_; }
    /// Handles the last messages of a rank that has died, and fills in its fence counts and `unfinalized`.
    void retire(RankEnded& ended);
    /// Returns what the rank is waiting in, such as "a PMIx fence", or "" if it is not waiting.
    std::string fence_of(int rank) const;
    void tell(const control::ToRank& message) { control_.value().tell(message); }

private:
    JobFolders& folders_;
    std::optional<ControlServer> control_;  // a spawned job has none, because it takes no part in recovery
    PmiServer pmi_;
    RrunServer rrun_;
    PmixProxy proxy_;
};

}  // namespace rankrun::launcher
