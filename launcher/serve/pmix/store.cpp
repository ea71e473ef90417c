#include "serve/pmix/store.hpp"

#include <pmix_version.h>
#include <unistd.h>
#include <algorithm>

#include "ranks/spawn.hpp"
#include "serve/pmix/lazy_library.hpp"

namespace rankrun::launcher {

constexpr int kMaxRanksForHashStore = 64;

const char* components_of(PmixStore store) {
    // Select the shared store by excluding the others, because naming a component that the library was built
    // without is an error.
    return store == PmixStore::shared ? "^ds12,shmem" : "hash";
}

PmixStore choose_pmix_store(const HubOptions& job, const Role& role, const os::Environment& user) {
    const int ranks =
        job.layout.ranks.value_or(std::max(job.layout.total.value_or(0) / role.launchers, role.tasks));
    const bool shares = PMIX_VERSION_MAJOR == 4 && ranks > kMaxRanksForHashStore && job.apps.size() == 1 &&
                        job.failure.action == OnFailure::abort && user.text("PMIX_MCA_gds") != "hash" &&
                        is_own_pmix_library(libraries_of(job.apps[0].command.at(0), user)["libpmix.so.2"]);
    const PmixStore store = shares ? PmixStore::shared : PmixStore::hash;
    ::setenv("PMIX_MCA_gds", components_of(store), 1);
    return store;
}

}  // namespace rankrun::launcher
