// Upcalls are the calls that the PMIx library makes into its host. The library makes them on its own thread,
// so each upcall copies its arguments and posts the rest of its work to the event loop. Upcalls have no
// context pointer for the host, so they find the server through a global variable.
#pragma once

#include <pmix_server.h>

#include "serve/pmix/info.hpp"
#include "serve/pmix/server.hpp"

namespace rankrun::launcher {

/// Returns the table of upcalls for PMIx_server_init().
pmix_server_module_t& upcalls_into(PmixServer& server);
/// Asks the library for a local rank's data, and sends the reply to the hub.
void answer_modex(const pmix_proc_t& owner, const ModexRequest& request);
/// `rank` may be kEveryRank.
pmix_proc_t make_proc(const std::string& pmix_namespace, int rank);

namespace upcalls {

// Each of these adds the upcalls of one source file to the table.
void add_collectives(pmix_server_module_t& table);
void add_names(pmix_server_module_t& table);
void add_spawn(pmix_server_module_t& table);
void add_queries(pmix_server_module_t& table);

/// Runs `task` on the event loop. Returns the status with which an upcall says that it will answer later.
pmix_status_t post(std::function<void(PmixServer&)> task);
/// Returns nothing unless `proc` names one rank, or every rank, of one of the attempt's jobs.
std::optional<ProcId> id_of(const PmixServer& server, const pmix_proc_t& proc);
/// Both overloads call `callback`, and keep the data alive until the library has read it.
void answer_with(std::string data, pmix_status_t status, pmix_modex_cbfunc_t callback, void* context);
void answer_with(PmixInfo info, pmix_status_t status, pmix_info_cbfunc_t callback, void* context);

}  // namespace upcalls
}  // namespace rankrun::launcher
