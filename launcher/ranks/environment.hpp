// Builds the ranks' environment. Every variable that rankrun gives a rank is set here, with two exceptions:
// the GPU variables come with the placement library's plan, and the scheduler's variables come from start/.
//
// If a variable has several values, the first of these wins: rankrun's `identity` variables, an -x option,
// the inherited environment, and rankrun's `defaults`.
#pragma once

#include "job/role.hpp"
#include "link/networks.hpp"
#include "ranks/rank_arguments.hpp"

namespace rankrun::launcher {

/// Forked ranks have this set to Scheduler::step_name(), so that a rankrun that runs inside a rank does not
/// mistake itself for a task of that Slurm step.
constexpr const char* kForkedInVariable = "RANKRUN_FORKED_IN";
/// Set for the launchers that rankrun starts with its own srun. It names the file in which node 0 leaves the
/// exit code.
constexpr const char* kStatusVariable = "RANKRUN_STATUS_FILE";
/// Ranks do not get this if Slurm's variables describe them. Lightning would ignore Slurm, and then neither
/// save nor requeue on USR1.
constexpr const char* kRunIdVariable = "TORCHELASTIC_RUN_ID";
constexpr const char* kErrorFileVariable = "TORCHELASTIC_ERROR_FILE";

/// The variables that rankrun sets for a rank. `identity` overrides the user's values; `defaults` does not.
struct Variables {
    os::Environment identity, defaults;
};

/// The addresses of the servers and folders that all of a job's ranks on one launcher share. A field is empty
/// if that server or folder does not exist.
struct ServerAddresses {
    std::string pmix_uri, pmix_namespace, pmix_host, pmix_security, pmix_stores, pmix_store_folder;
    std::string rrun_address, rrun_token;
    std::string control_socket, heartbeat_file, shared_memory_folder;
    bool serves_ucx = false;  ///< whether UCX is to use `shared_memory_folder` too
};

/// How one rank reaches the PMI server. It connects to `port` and identifies itself with `id`, or, if `port`
/// is empty, it uses the descriptor kExtraDescriptor.
struct PmiAddress {
    std::string port;
    int id = 0;
};

/// Whether a variable ties a process to the launcher that set it.
bool is_launcher_identity(std::string_view name);
/// Returns the launcher's own environment with the -x options applied. If the launcher `forks` its ranks, the
/// identity variables of an outer launcher are removed first.
os::Environment user_environment(const os::Environment& inherited, const App& app, bool forks);

/// Returns the variables that all forked ranks of a launcher share.
Variables server_variables(const ServerAddresses& servers);
/// For a rank outside its job's world: hides those servers, and shows PyTorch a job of one rank.
void set_apart(os::Environment& environment);
/// Adds variables that keep the ranks' libraries off unusable interfaces, and that give NCCL a port of its
/// own.
void add_network_variables(Variables& variables, const Networks& networks, int nccl_port,
                           const os::Environment& user);

/// Returns the variables that every rank gets, whether it is forked or not. `apps` are all of the job's apps.
Variables rank_variables(const RankArguments& rank, const EnvironmentOptions& options,
                         const std::vector<App>& apps, const os::Environment& user);
/// Adds the variables that only a forked rank gets.
void add_forked_variables(Variables& variables, const RankArguments& rank, const Scheduler& scheduler,
                          const PmiAddress& pmi, const std::string& folder, const std::string& error_file);

os::Environment combine(os::Environment user, const Variables& variables);
/// Merges like the overload above, and also fills in the placeholders in the app's -x values for this rank.
os::Environment combine(os::Environment user, const Variables& variables, const RankArguments& rank,
                        const App& app);

/// Returns a warning for each -x option that has no effect.
std::vector<std::string> ineffective_settings(const App& app, const os::Environment& inherited,
                                              const Variables& variables);

/// Returns whether a TorchStore serves the job, instead of its rank 0.
bool has_store_apart(const EnvironmentOptions& options, const Launch& launch);

}  // namespace rankrun::launcher
