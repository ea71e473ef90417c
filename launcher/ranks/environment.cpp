#include "ranks/environment.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <filesystem>

#include "os/sockets.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/network_settings.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

void set_all(os::Environment& environment, std::initializer_list<std::string_view> names, long long value) {
    for (const std::string_view name : names) environment.set(std::string(name), value);
}

// This variable lists the defaults that took effect. A rankrun that a rank starts, in this job or in a job
// that the rank submits, would otherwise mistake them for the user's choices. Each entry includes a hash of
// the value, which shows whether the user has changed it since.
constexpr const char* kDefaultsVariable = "RANKRUN_DEFAULTS";

std::string default_mark(const std::string& name, const std::string& value) {
    return fmt::format("{}:{:x}", name, std::hash<std::string>()(value) & 0xffffffU);
}

void forget_outer_defaults(os::Environment& environment) {
    for (const std::string& mark : os::split(environment.text(kDefaultsVariable), ',')) {
        const std::string name = mark.substr(0, mark.find(':'));
        if (mark == default_mark(name, environment.text(name))) environment.erase(name);
    }
    environment.erase(kDefaultsVariable);
}

// For a rank that sees only its own GPUs. JAX and nccl-tests would otherwise pick a GPU by local rank.
void point_at_own_gpus(os::Environment& defaults, const placement::RankPlan& plan,
                       const NodeAssignment& node) {
    std::vector<std::string> ordinals;
    while (ordinals.size() < plan.gpus.size()) ordinals.push_back(std::to_string(ordinals.size()));
    defaults.set("JAX_LOCAL_DEVICE_IDS", os::join(ordinals, ","));
    // A node's only rank does not need this. It may also be a launcher itself, whose ranks must pick their
    // own GPUs.
    if (node.local_ranks > 1) defaults.set("NCCL_TESTS_DEVICE", "0");
}

void describe_apps(os::Environment& identity, const std::vector<App>& apps, const Layout& layout,
                   const App& app) {
    std::vector<std::string> firsts, sizes;
    for (std::size_t index = 0; index < apps.size(); ++index) {
        const int first = first_rank_of(apps, index);
        firsts.push_back(std::to_string(first));
        sizes.push_back(std::to_string(index + 1 < apps.size() ? apps[index].size : layout.ranks - first));
    }
    identity.set("OMPI_UNIVERSE_SIZE", layout.universe());
    identity.set("OMPI_NUM_APP_CTX", std::ssize(apps));
    identity.set("OMPI_FIRST_RANKS", os::join(firsts, " "));
    identity.set("OMPI_APP_CTX_NUM_PROCS", os::join(sizes, " "));
    identity.set("OMPI_WORLD_SIZE", layout.ranks);
    identity.set("OMPI_WORLD_LOCAL_SIZE", identity.text("RANKRUN_LOCAL_NRANKS"));
    if (app.command.empty()) return;
    identity.set("OMPI_COMMAND", std::filesystem::path(app.command[0]).filename());
    // The size limit for one variable is far lower than the limit for all arguments together.
    constexpr std::size_t kLongestArguments = 65536;
    const std::string arguments = os::join({app.command.begin() + 1, app.command.end()}, " ");
    if (!arguments.empty()) identity.set("OMPI_ARGV", arguments.substr(0, kLongestArguments));
}

void show_as_only_rank(os::Environment& identity, const os::Environment& user, int local_rank) {
    constexpr const char* kVisible = "CUDA_VISIBLE_DEVICES";
    std::string gpu = std::to_string(local_rank);
    if (const auto list = identity.has(kVisible) ? identity.get(kVisible) : user.get(kVisible)) {
        const std::vector<std::string> gpus = os::split(*list, ',');
        if (local_rank >= std::ssize(gpus))
            throw Error(fmt::format("--virtual-local-rank needs a GPU for local rank {}, but {} is '{}'",
                                    local_rank, kVisible, *list));
        gpu = gpus[static_cast<std::size_t>(local_rank)];
    }
    identity.set(kVisible, gpu);
    set_all(identity, {"LOCAL_RANK", "RANKRUN_DEVICE"}, 0);
}

void add_requested(Variables& variables, const RankArguments& rank, const EnvironmentOptions& options,
                   const std::vector<App>& apps, const os::Environment& user) {
    auto& [identity, defaults] = variables;
    if (options.threads != EnvironmentOptions::Threads::per_core) defaults.erase("OMP_NUM_THREADS");
    if (rank.launch.job > 0) return;
    if (options.threads == EnvironmentOptions::Threads::one_if_several_ranks && rank.node.local_ranks > 1)
        defaults.set("OMP_NUM_THREADS", "1");
    if (options.describes_apps)
        describe_apps(identity, apps, rank.launch.layout, apps[app_of(apps, rank.rank)]);
    if (!options.master_host.empty() && rank.launch.layout.nodes.at(0).launcher == 0)
        identity.set("MASTER_ADDR", options.master_host);
    if (has_store_apart(options, rank.launch)) identity.set("TORCHELASTIC_USE_AGENT_STORE", "True");
    if (options.virtual_local_rank) show_as_only_rank(identity, user, rank.local_rank());
    for (const auto& [name, value] : options.fixed) identity.set(name, value.value_or(""));
}

}  // namespace

bool has_store_apart(const EnvironmentOptions& options, const Launch& launch) {
    return !options.store_python.empty() && launch.job == 0 && launch.layout.ranks > 1;
}

bool is_launcher_identity(std::string_view name) {
    if (os::matches(name, {"PMIX_MCA_*", "PMIX_INSTALL_PREFIX", "PMIX_PREFIX", "PMIX_DEBUG"})) return false;
    // clang-format off
    return os::matches(name, {
        "PMIX_*", "PMI_*", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PRTE_LAUNCHED", "OMPI_PARENT_PORT",
        "OMPI_COMM_WORLD_*", "OMPI_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_APP_CTX_NUM_PROCS", "OMPI_NUM_APP_CTX",
        "OMPI_FIRST_RANKS", "OMPI_ARGV", "OMPI_COMMAND", "OMPI_FILE_LOCATION", "OMPI_MCA_orte_*", "OMPI_MCA_ess*",
        "OMPI_MCA_pmix", "OMPI_MCA_num_procs", "OMPI_MCA_initial_wdir", "OMPI_MCA_shmem_RUNTIME_QUERY_hint",
        "RRUN_SOCKET_*", "RRUN_COORD_DIR", "RRUN_ROOT_ADDRESS*", "TORCHELASTIC_*", "MASTER_ADDR", "MASTER_PORT",
        "RANKRUN_COORD_DIR", "RANKRUN_ADDR", "RANKRUN_TOKEN", "RANKRUN_DEVICE", "RANKRUN_HEARTBEAT", kStatusVariable});
    // clang-format on
}

os::Environment user_environment(const os::Environment& inherited, const App& app, bool forks) {
    os::Environment user = inherited;
    for (const auto& [name, value] : inherited.entries()) {
        if (forks && is_launcher_identity(name)) user.erase(name);
    }
    user.erase("RANKRUN_CONTROL");
    user.erase(kOptionsVariable);  // a rankrun inside a rank would apply the options a second time
    forget_outer_defaults(user);
    for (const Setting& setting : app.settings) {
        if (const auto value = setting.value ? setting.value : inherited.get(setting.name))
            user.set(setting.name, *value);
    }
    return user;
}

Variables server_variables(const ServerAddresses& servers) {
    Variables variables;
    auto& [identity, defaults] = variables;
    // These are the variables that PMIx_server_setup_fork() would set, except for the rank.
    for (const char* const version : {"41", "4", "3", "21", "2"})
        identity.set(fmt::format("PMIX_SERVER_URI{}", version), servers.pmix_uri);
    identity.set("PMIX_NAMESPACE", servers.pmix_namespace);
    identity.set("PMIX_HOSTNAME", servers.pmix_host);
    identity.set("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC");
    for (const char* const name : {"PMIX_SECURITY_MODE", "PMIX_MCA_psec"})
        identity.set(name, servers.pmix_security);
    identity.set("PMIX_MCA_gds", servers.pmix_stores);
    identity.set("PMIX_GDS_MODULE", servers.pmix_store_folder.empty() ? "hash" : "ds21,hash");
    if (!servers.pmix_store_folder.empty())
        identity.set("PMIX_DSTORE_21_BASE_PATH", servers.pmix_store_folder);

    identity.set("RRUN_SOCKET_ADDR", servers.rrun_address);
    identity.set("RRUN_SOCKET_TOKEN", servers.rrun_token);
    identity.set("RANKRUN_HEARTBEAT", servers.heartbeat_file);
    if (!servers.control_socket.empty()) identity.set("RANKRUN_CONTROL", servers.control_socket);

    // The MPIs leave their shared-memory files behind when a job is cut short, so point them at a folder that
    // rankrun removes.
    if (servers.shared_memory_folder.empty()) return variables;
    for (const char* const part : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"})
        defaults.set(fmt::format("OMPI_MCA_{}_backing_directory", part), servers.shared_memory_folder);
    if (servers.serves_ucx) defaults.set("UCX_POSIX_DIR", servers.shared_memory_folder);
    return variables;
}

void set_apart(os::Environment& environment) {
    const os::Environment before = environment;
    for (const auto& [name, value] : before.entries()) {
        if (os::matches(name, {"PMIX_*", "PMI_*", "OMPI_COMM_WORLD_*", "RRUN_SOCKET_*"}) &&
            is_launcher_identity(name))
            environment.erase(name);
    }
    environment.erase_matching({"OMPI_MCA_schizo", "RANKRUN_CONTROL"});
    set_all(environment, {"RANK", "ROLE_RANK", "GROUP_RANK"}, 0);
    set_all(environment, {"WORLD_SIZE", "ROLE_WORLD_SIZE", "GROUP_WORLD_SIZE", "LOCAL_WORLD_SIZE"}, 1);
    // With the job's own address, its process group would write into the store of the other ranks.
    const std::vector<std::string> marks = os::split(environment.text(kDefaultsVariable), ',');
    for (const auto& [name, value] : {std::pair{"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", "0"}}) {
        if (std::ranges::count(marks, default_mark(name, environment.text(name))) > 0)
            environment.set(name, value);
    }
}

// By default, NCCL uses the same RAS port for all jobs on a node.
void add_network_variables(Variables& variables, const Networks& networks, int nccl_port,
                           const os::Environment& user) {
    variables.defaults.set("NCCL_RAS_ADDR", fmt::format("localhost:{}", nccl_port));
    for (const auto& [name, value] : interface_settings(networks, user))
        variables.defaults.set_default(name, value);
}

Variables rank_variables(const RankArguments& arguments, const EnvironmentOptions& options,
                         const std::vector<App>& apps, const os::Environment& user) {
    const auto& [program, launch, node, rank, plan, world] = arguments;
    Variables variables;
    auto& [identity, defaults] = variables;
    set_all(identity, {"RANKRUN_RANK", "RRUN_RANK", "RANK", "ROLE_RANK"}, rank);
    set_all(identity, {"RANKRUN_NRANKS", "RRUN_NRANKS", "WORLD_SIZE", "ROLE_WORLD_SIZE"},
            launch.layout.ranks);
    set_all(identity,
            {"RANKRUN_LOCAL_RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK",
             "MPI_LOCALRANKID"},
            arguments.local_rank());
    set_all(identity,
            {"RANKRUN_LOCAL_NRANKS", "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"},
            node.local_ranks);
    set_all(identity, {"RANKRUN_NODE_RANK", "GROUP_RANK"}, node.node_rank);
    set_all(identity, {"RANKRUN_ATTEMPT", "TORCHELASTIC_RESTART_COUNT"}, launch.attempt);
    identity.set("GROUP_WORLD_SIZE", launch.layout.hosts);
    identity.set("RANKRUN_RING_POSITION", node.first_local + plan.ring_position);
    identity.set("RANKRUN_JOB_ID", launch.job_id);
    identity.set(kRunIdVariable, launch.job_id);
    identity.set("TORCHELASTIC_MAX_RESTARTS", launch.max_restarts);
    // Rank 0 serves torch's store, unless has_store_apart().
    identity.set("TORCHELASTIC_USE_AGENT_STORE", "False");
    defaults.set("ROLE_NAME", "default");
    defaults.set("PYTHONUNBUFFERED", "1");    // otherwise a crash would lose the last output
    defaults.set("PYTHONFAULTHANDLER", "1");  // otherwise a crash would show no stack
    // As under torchrun, a collective that times out ends its rank. PyTorch 2.2 renamed the variable.
    if (!user.has("NCCL_ASYNC_ERROR_HANDLING") && !user.has("TORCH_NCCL_ASYNC_ERROR_HANDLING"))
        set_all(defaults, {"NCCL_ASYNC_ERROR_HANDLING", "TORCH_NCCL_ASYNC_ERROR_HANDLING"}, 1);
    if (launch.endpoints.master_port != 0) {
        defaults.set("MASTER_ADDR", launch.endpoints.master_host);
        defaults.set("MASTER_PORT", launch.endpoints.master_port);
    }
    for (const auto& [name, value] : plan.identity) identity.set(name, value);
    for (const auto& [name, value] : plan.defaults) defaults.set(name, value);
    const std::string seen =
        identity.get("ROCR_VISIBLE_DEVICES").value_or(identity.text("CUDA_VISIBLE_DEVICES"));
    if (!plan.gpus.empty() && os::split(seen, ',').size() == plan.gpus.size())
        point_at_own_gpus(defaults, plan, node);
    add_requested(variables, arguments, options, apps, user);
    return variables;
}

void add_forked_variables(Variables& variables, const RankArguments& arguments, const Scheduler& scheduler,
                          const PmiAddress& pmi, const std::string& folder, const std::string& error_file) {
    const auto& [program, launch, node, rank, plan, world] = arguments;
    auto& [identity, defaults] = variables;
    set_all(identity, {"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"}, rank);
    set_all(identity, {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}, launch.layout.ranks);
    if (launch.job > 0) identity.set("PMI_SPAWNED", "1");
    if (pmi.port.empty()) {
        identity.set("PMI_FD", kExtraDescriptor);
    } else {
        identity.set("PMI_PORT", pmi.port);
        identity.set("PMI_ID", pmi.id);
    }
    identity.set(kForkedInVariable, scheduler.step_name());
    if (scheduler.describe_rank) {
        scheduler.describe_rank(identity, rank, arguments.local_rank(), launch.layout.ranks);
        identity.erase(kRunIdVariable);
    }
    if (!folder.empty()) identity.set("PWD", folder);
    defaults.set(kErrorFileVariable, error_file);

    // Without this, Open MPI 4 runs each rank as a job of its own.
    defaults.set("OMPI_MCA_schizo", "^orte,slurm");
    defaults.set("MPIR_CVAR_PMI_VERSION", "1");  // without this, MPICH 5 aborts
    // Without this, Open MPI creates trial shared-memory segments, which a kill leaves behind.
    defaults.set("OMPI_MCA_shmem", "mmap");
    // mpirun sets these too. Without them, the PSM libraries that Open MPI loads would turn a crash into exit
    // code 1 and a stray file.
    set_all(defaults, {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}, 1);
    // Without this, Open MPI busy-waits on cores that other ranks need.
    if (!plan.own_cores) defaults.set("OMPI_MCA_mpi_oversubscribe", "1");
    // Enable ULFM, MPI's fault tolerance. Without the second variable, MPI_Finalize would wait for dead
    // ranks.
    if (launch.goes_on) set_all(defaults, {"OMPI_MCA_mpi_ft_enable", "OMPI_MCA_async_mpi_finalize"}, 1);

    if (!launch.endpoints.rrun_dir.empty()) defaults.set("RRUN_COORD_DIR", launch.endpoints.rrun_dir);
    if (!launch.endpoints.ranks_dir.empty()) defaults.set("RANKRUN_COORD_DIR", launch.endpoints.ranks_dir);
    if (launch.endpoints.store_port != 0) {
        defaults.set("RANKRUN_ADDR",
                     os::Endpoint{launch.endpoints.master_host, launch.endpoints.store_port}.text());
        defaults.set("RANKRUN_TOKEN", launch.endpoints.store_token);
    }
}

os::Environment combine(os::Environment user, const Variables& variables) {
    std::string marks = user.text(kDefaultsVariable);
    for (const auto& [name, value] : variables.defaults.entries()) {
        if (user.has(name)) continue;
        user.set(name, value);
        marks.append(default_mark(name, value)).append(1, ',');
    }
    user.set(kDefaultsVariable, marks);
    for (const auto& [name, value] : variables.identity.entries()) user.set(name, value);
    return user;
}

os::Environment combine(os::Environment user, const Variables& variables, const RankArguments& rank,
                        const App& app) {
    os::Environment all = combine(std::move(user), variables);
    for (const Setting& setting : app.settings) {
        if (rank.expands() && setting.value && !variables.identity.has(setting.name))
            all.set(setting.name, rank.filled(*setting.value));
    }
    return all;
}

std::vector<std::string> ineffective_settings(const App& app, const os::Environment& inherited,
                                              const Variables& variables) {
    std::vector<std::string> warnings;
    for (const Setting& setting : app.settings) {
        if (!setting.value) {
            if (!inherited.has(setting.name)) {
                warnings.push_back(fmt::format(
                    "-x {0} passes nothing on, since {0} is not set; give it a value", setting.name));
            }
        } else if (variables.identity.get(setting.name).value_or(*setting.value) != *setting.value) {
            warnings.push_back(
                fmt::format("-x {} has no effect, since rankrun sets that for each rank{}", setting.name,
                            setting.name.ends_with("_VISIBLE_DEVICES") ? "; choose GPUs with -g" : ""));
        }
    }
    return warnings;
}

}  // namespace rankrun::launcher
