#include "serve/servers.hpp"

#include <fmt/core.h>

namespace rankrun::launcher {

Servers::Servers(EventLoop& loop, const JobSpec& spec, ServedJob job, JobFolders& folders, HangWatch& hangs,
                 const ServerHooks& hooks, PmixDisconnects& disconnects, PmixGate::OpenServer open_pmix)
    : folders_(folders),
      pmi_(loop, job, hooks, spec.pmi_port),
      rrun_(loop, job, hooks),
      gate_(loop, job.launch, job.seat, hooks.hub, disconnects, std::move(open_pmix)) {
    if (job.launch.job > 0) return;
    control_.emplace(loop, fmt::format("{}/control-{}", folders.private_folder(), job.launch.attempt),
                     job.launch, job.seat, hangs, hooks);
}

Assignment Servers::addresses() const {
    Assignment variables;
    gate_.describe(variables.identity);
    rrun_.describe(variables.identity);
    if (control_) variables.identity.set("RANKRUN_CONTROL", control_->path());
    // Open MPI leaves these files behind when a job is cut short, so they go where rankrun can remove them.
    if (const std::string& folder = folders_.shared_memory_folder(); !folder.empty()) {
        for (const char* const part : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"})
            variables.defaults.set(fmt::format("OMPI_MCA_{}_backing_directory", part), folder);
        if (folders_.serves_ucx()) variables.defaults.set("UCX_POSIX_DIR", folder);
    }
    return variables;
}

std::string Servers::fence_of(int rank) const {
    return gate_.holds(rank)   ? "a PMIx fence"
           : pmi_.holds(rank)  ? "a PMI barrier"
           : rrun_.holds(rank) ? "an rrun barrier"
                               : "";
}

void Servers::retire(RankEnded& ended) {
    const Progress pmix = gate_.retire(ended.rank);
    const Progress pmi = pmi_.retire(ended.rank);
    ended.rrun_fences = rrun_.retire(ended.rank).fences;
    if (control_) control_->retire(ended.rank);
    ended.pmix_fences = pmix.fences;
    ended.pmi_fences = pmi.fences;
    ended.unfinalized = pmix.unfinalized || pmi.unfinalized;
}

}  // namespace rankrun::launcher
