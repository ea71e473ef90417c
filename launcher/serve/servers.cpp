#include "serve/servers.hpp"

#include <fmt/core.h>

#include "ranks/spawn.hpp"

namespace rankrun::launcher {

Servers::Servers(EventLoop& loop, const Launch& launch, const Seat& seat, JobFolders& folders,
                 HangWatch& hangs, const ServerHooks& hooks, std::function<PmixServer&()> pmix)
    : launch_(launch),
      seat_(seat),
      folders_(folders),
      start_pmix_(std::move(pmix)),
      control_(loop, fmt::format("{}/control-{}", folders.private_folder(), launch.attempt), launch, seat,
               hangs, hooks),
      pmi1_(loop, launch, seat, hooks),
      gate_(loop, launch, seat, hooks, [this] { return this->pmix().port(); }) {}

Servers::~Servers() {
    if (pmix_ == nullptr) return;
    gate_.hang_up();
    pmix_->release();
}

Assignment Servers::addresses() const {
    Assignment variables;
    gate_.describe(variables.identity);
    variables.identity.set("PMI_FD", kExtraDescriptor);
    variables.identity.set("RANKRUN_CONTROL", control_.path());
    // Open MPI leaves these files behind when a job is cut short, so they go where rankrun can remove them.
    if (const std::string& folder = folders_.shared_memory_folder(); !folder.empty()) {
        for (const char* const part : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"})
            variables.defaults.set(fmt::format("OMPI_MCA_{}_backing_directory", part), folder);
    }
    return variables;
}

void Servers::retire(RankEnded& ended) {
    const Progress pmix = gate_.retire(ended.rank);
    const Progress pmi1 = pmi1_.retire(ended.rank);
    control_.retire(ended.rank);
    ended.pmix_fences = pmix.fences;
    ended.pmi1_fences = pmi1.fences;
    ended.unfinalized = pmix.unfinalized || pmi1.unfinalized;
}

PmixServer& Servers::pmix() {
    if (pmix_ != nullptr) return *pmix_;
    if (!folders_.shared_memory_folder().empty()) make_folders(folders_.shared_memory_folder(), 0700);
    PmixServer& server = start_pmix_();
    server.serve(launch_, seat_, [this](int rank) { gate_.finalized(rank); });
    return *(pmix_ = &server);
}

}  // namespace rankrun::launcher
