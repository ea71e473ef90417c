// Where the PMIx library keeps the ranks' data.
//
// With the hash store a client starts three times as fast, but asks the server for each peer's data. PMIx 4's
// shared store needs no asking, and so wins where a launcher has many ranks. But it is brittle:
//
// - A client that finds no free lock in it takes the hash store, and then misses its peers' data. So the
//   server must run before the ranks do, and each rank must be one client, of the server's own library.
// - A client that is killed may leave its lock held. So the job must end at a failure.
#pragma once

#include "job/options.hpp"
#include "job/role.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

enum class PmixStore { hash, shared };

/// Also tells the library, which is yet to be loaded. It may wait for the program's file system. `user` is
/// the ranks' environment.
PmixStore choose_pmix_store(const HubOptions& job, const Role& role, const os::Environment& user);
/// The value of PMIX_MCA_gds that selects it.
const char* components_of(PmixStore store);

}  // namespace rankrun::launcher
