// Every variable that rankrun gives a rank is set here. The exceptions are the GPU variables, which come with
// the placement library's plan, and the scheduler's own, which start/ knows.
//
// From strongest to weakest, a value is rankrun's `identity`, an -x, inherited, or one of rankrun's
// `defaults`.
#pragma once

#include "job/role.hpp"
#include "link/networks.hpp"
#include "ranks/rank_arguments.hpp"

namespace rankrun::launcher {

/// Set in forked ranks to Scheduler::step_name(), so that a rankrun inside one is not taken for a task of
/// that step.
constexpr const char* kForkedInVariable = "RANKRUN_FORKED_IN";
/// Set for the launchers that rankrun's own srun starts: the file in which node 0 leaves the exit code.
constexpr const char* kStatusVariable = "RANKRUN_STATUS_FILE";
constexpr const char* kErrorFileVariable = "TORCHELASTIC_ERROR_FILE";

/// What rankrun decides for a rank, apart from the user's variables.
struct Variables {
    os::Environment identity, defaults;
};

/// Where all of a job's ranks on one launcher find its servers and folders. What does not exist is empty.
struct ServerAddresses {
    std::string pmix_uri, pmix_namespace, pmix_host, pmix_security, pmix_stores, pmix_store_folder;
    std::string rrun_address, rrun_token;
    std::string control_socket, heartbeat_file, shared_memory_folder;
    bool serves_ucx = false;  ///< with that folder
};

/// Where one rank finds the PMI server: at a port, where it gives `id`, or else on kExtraDescriptor.
struct PmiAddress {
    std::string port;
    int id = 0;
};

/// Whether a variable ties a process to the launcher that set it.
bool is_launcher_identity(std::string_view name);
/// The launcher's own variables, with -x applied. If it `forks`, an outer launcher's identity is removed
/// first.
os::Environment user_environment(const os::Environment& inherited, const App& app, bool forks);

/// What all forked ranks of a launcher share.
Variables server_variables(const ServerAddresses& servers);
/// Keeps the ranks' libraries off the interfaces that lead to no other node, and gives NCCL a port of its
/// own.
void add_network_variables(Variables& variables, const Networks& networks, int nccl_port,
                           const os::Environment& user);

/// What every rank is told, forked or not. `apps` are the job's.
Variables rank_variables(const RankArguments& rank, const EnvironmentOptions& options,
                         const std::vector<App>& apps, const os::Environment& user);
/// Adds what only a forked rank is told.
void add_forked_variables(Variables& variables, const RankArguments& rank, const Scheduler& scheduler,
                          const PmiAddress& pmi, const std::string& folder, const std::string& error_file);

os::Environment combine(os::Environment user, const Variables& variables);
/// The same, with the placeholders in the app's -x values filled in for this rank.
os::Environment combine(os::Environment user, const Variables& variables, const RankArguments& rank,
                        const App& app);

/// A warning for each -x that has no effect.
std::vector<std::string> ineffective_settings(const App& app, const os::Environment& inherited,
                                              const Variables& variables);

}  // namespace rankrun::launcher
