// The calls that the library makes into its host. It makes them on its own thread, so each copies its
// arguments and posts the rest to the loop. They carry no context, which is why the server is found through a
// global.
#pragma once

#include <pmix_server.h>

#include "serve/pmix/info.hpp"
#include "serve/pmix/server.hpp"

namespace rankrun::launcher {

/// The table for PMIx_server_init().
pmix_server_module_t& upcalls_into(PmixServer& server);
/// Asks the library for a local rank's data, and sends the hub the reply.
void answer_modex(const pmix_proc_t& owner, const ModexRequest& request);
/// `rank` may be kEveryRank.
pmix_proc_t make_proc(const std::string& pmix_namespace, int rank);

namespace upcalls {

// One file each.
void add_collectives(pmix_server_module_t& table);
void add_names(pmix_server_module_t& table);
void add_spawn(pmix_server_module_t& table);
void add_queries(pmix_server_module_t& table);

/// Runs `task` on the loop. The result is what an upcall returns that will answer later.
pmix_status_t post(std::function<void(PmixServer&)> task);
/// Nothing unless it names a rank, or every rank, of one of the attempt's jobs.
std::optional<ProcId> id_of(const PmixServer& server, const pmix_proc_t& proc);
/// These call back with data that lives until the library has read it.
void answer_with(std::string data, pmix_status_t status, pmix_modex_cbfunc_t callback, void* context);
void answer_with(PmixInfo info, pmix_status_t status, pmix_info_cbfunc_t callback, void* context);

}  // namespace upcalls
}  // namespace rankrun::launcher
