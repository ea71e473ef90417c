// Chooses the store in which the PMIx library keeps the ranks' data.
//
// With the hash store a client starts three times as fast, but must ask the server for each peer's data. With
// PMIx 4's shared store it does not have to ask, so that store is faster when a launcher has many ranks. But
// the shared store is fragile:
//
// - A client that finds no free lock in it falls back to the hash store, and then misses its peers' data. So
//   the server must be running before the ranks start, and each rank must be a single client that uses the
//   same library as the server.
// - A client that is killed may leave its lock held. So any failure must end the job.
#pragma once

#include "job/options.hpp"
#include "job/role.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

enum class PmixStore { hash, shared };

/// Chooses the store, and selects it for the library, which must not be loaded yet. This may block on the
/// file system that holds the program. `user` is the ranks' environment.
PmixStore choose_pmix_store(const HubOptions& job, const Role& role, const os::Environment& user);
/// Returns the value of PMIX_MCA_gds that selects `store`.
const char* components_of(PmixStore store);

}  // namespace rankrun::launcher
