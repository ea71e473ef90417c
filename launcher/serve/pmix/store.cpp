#include "serve/pmix/store.hpp"

#include <fmt/core.h>
#include <pmix_version.h>
#include <unistd.h>
#include <algorithm>

#include "ranks/libraries.hpp"
#include "serve/pmix/lazy_library.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kMostRanksForHashStore = 64;

const char* components_of(PmixStore store) {
    // To name one that the library was built without would be an error.
    return store == PmixStore::shared ? "^ds12,shmem" : "hash";
}

}  // namespace

PmixStore choose_pmix_store(const JobSpec& spec, const Role& role, const os::Environment& user) {
    const int ranks = spec.ranks.value_or(std::max(spec.total.value_or(0) / role.launchers, role.tasks));
    const bool shares = PMIX_VERSION_MAJOR == 4 && ranks > kMostRanksForHashStore && spec.apps.size() == 1 &&
                        spec.failure.action == OnFailure::abort && user.text("PMIX_MCA_gds") != "hash" &&
                        is_own_pmix_library(libraries_of(spec.apps[0].command.at(0), user)["libpmix.so.2"]);
    const PmixStore store = shares ? PmixStore::shared : PmixStore::hash;
    ::setenv("PMIX_MCA_gds", components_of(store), 1);
    return store;
}

void describe(PmixStore store, const std::string& folder, os::Environment& variables) {
    variables.set("PMIX_MCA_gds", components_of(store));
    variables.set("PMIX_GDS_MODULE", store == PmixStore::shared ? "ds21,hash" : "hash");
    if (store == PmixStore::shared)
        variables.set("PMIX_DSTORE_21_BASE_PATH", fmt::format("{}/pmix_dstor_ds21_{}", folder, ::getpid()));
}

}  // namespace rankrun::launcher
