#include "serve/servers.hpp"

#include <fmt/core.h>

namespace rankrun::launcher {

Servers::Servers(EventLoop& loop, bool pmi_port, ServedJob job, JobFolders& folders, const ServerHooks& hooks,
                 PmixDisconnects& disconnects, PmixProxy::OpenServer open_pmix)
    : folders_(folders),
      pmi_(loop, job, hooks, pmi_port),
      rrun_(loop, job, hooks),
      proxy_(loop, job.launch, job.node, hooks.hub, disconnects, std::move(open_pmix)) {
    if (job.launch.job > 0) return;
    control_.emplace(loop, fmt::format("{}/control-{}", folders.private_folder(), job.launch.attempt),
                     job.launch, job.node, hooks);
}

ServerAddresses Servers::addresses(PmixStore store) const {
    ServerAddresses addresses{.pmix_stores = components_of(store),
                              .rrun_address = rrun_.address(),
                              .rrun_token = rrun_.token(),
                              .control_socket = control_ ? control_->path() : "",
                              .heartbeat_file = folders_.heartbeat_file(),
                              .shared_memory_folder = folders_.shared_memory_folder()};
    if (store == PmixStore::shared)
        addresses.pmix_store_folder =
            fmt::format("{}/pmix_dstor_ds21_{}", folders_.private_folder(), ::getpid());
    proxy_.describe(addresses);
    return addresses;
}

std::string Servers::fence_of(int rank) const {
    return proxy_.holds(rank)  ? "a PMIx fence"
           : pmi_.holds(rank)  ? "a PMI barrier"
           : rrun_.holds(rank) ? "an rrun barrier"
                               : "";
}

void Servers::retire(RankEnded& ended) {
    const Progress pmix = proxy_.retire(ended.rank);
    const Progress pmi = pmi_.retire(ended.rank);
    ended.rrun_fences = rrun_.retire(ended.rank).fences;
    if (control_) control_->retire(ended.rank);
    ended.pmix_fences = pmix.fences;
    ended.pmi_fences = pmi.fences;
    ended.unfinalized = pmix.unfinalized || pmi.unfinalized;
}

}  // namespace rankrun::launcher
