#include "ranks/variables.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/sockets.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

void set_all(os::Environment& environment, std::initializer_list<std::string_view> names, long long value) {
    for (const std::string_view name : names) environment.set(std::string(name), value);
}

// Lists the defaults that took effect, so that a rankrun below a rank, in this job or in one that the rank
// submits, does not take them for the user's choice. Each has a digest of its value, which shows if the user
// changed it.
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

// For a rank that sees no others. These programs would choose by their local rank.
void point_at_own_gpus(os::Environment& defaults, const placement::RankPlan& plan, const Seat& seat) {
    std::vector<std::string> ordinals;
    while (ordinals.size() < plan.gpus.size()) ordinals.push_back(std::to_string(ordinals.size()));
    defaults.set("JAX_LOCAL_DEVICE_IDS", os::join(ordinals, ","));
    // A node's only rank needs none, and may be a launcher whose ranks must choose.
    if (seat.local_ranks > 1) defaults.set("NCCL_TESTS_DEVICE", "0");
}

}  // namespace

std::string step_name(const os::Environment& environment) {
    return environment.text("SLURM_JOB_ID") + '.' + environment.text("SLURM_STEP_ID");
}

int requeues_in(const os::Environment& environment) {
    return static_cast<int>(
        std::clamp(environment.number("SLURM_RESTART_COUNT").value_or(0), 0LL, 1LL << 30));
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

os::Environment user_environment(const os::Environment& inherited, const App& app, bool forking) {
    os::Environment user = inherited;
    for (const auto& [name, value] : inherited.entries()) {
        if (forking && is_launcher_identity(name)) user.erase(name);
    }
    user.erase("RANKRUN_CONTROL");
    forget_outer_defaults(user);
    for (const Setting& setting : app.settings) {
        if (const auto value = setting.value ? setting.value : inherited.get(setting.name))
            user.set(setting.name, *value);
    }
    return user;
}

Assignment assign_rank(const Launch& launch, const Seat& seat, int index, const placement::RankPlan& plan,
                       const os::Environment& user) {
    Assignment assignment;
    auto& [identity, defaults] = assignment;
    set_all(identity, {"RANKRUN_RANK", "RRUN_RANK", "RANK", "ROLE_RANK"}, seat.rank_at(index));
    set_all(identity, {"RANKRUN_NRANKS", "RRUN_NRANKS", "WORLD_SIZE", "ROLE_WORLD_SIZE"},
            launch.layout.ranks);
    set_all(identity,
            {"RANKRUN_LOCAL_RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK",
             "MPI_LOCALRANKID"},
            seat.first_local + index);
    set_all(identity,
            {"RANKRUN_LOCAL_NRANKS", "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"},
            seat.local_ranks);
    set_all(identity, {"RANKRUN_NODE_RANK", "GROUP_RANK"}, seat.node_rank);
    set_all(identity, {"RANKRUN_ATTEMPT", "TORCHELASTIC_RESTART_COUNT"}, launch.attempt);
    identity.set("GROUP_WORLD_SIZE", launch.layout.hosts);
    identity.set("RANKRUN_RING_POSITION", seat.first_local + plan.ring_position);
    identity.set("RANKRUN_JOB_ID", launch.job_id);
    identity.set("TORCHELASTIC_RUN_ID", launch.job_id);
    identity.set("TORCHELASTIC_MAX_RESTARTS", launch.max_restarts);
    identity.set("TORCHELASTIC_USE_AGENT_STORE",
                 "False");  // rank 0 must serve torch's store; rankrun does not
    defaults.set("ROLE_NAME", "default");
    defaults.set("PYTHONUNBUFFERED", "1");  // or a crash would take the last output with it
    // As torchrun does: a collective that times out ends its rank. PyTorch 2.2 changed the name.
    if (!user.has("NCCL_ASYNC_ERROR_HANDLING") && !user.has("TORCH_NCCL_ASYNC_ERROR_HANDLING"))
        set_all(defaults, {"NCCL_ASYNC_ERROR_HANDLING", "TORCH_NCCL_ASYNC_ERROR_HANDLING"}, 1);
    if (launch.rendezvous.master_port != 0) {
        defaults.set("MASTER_ADDR", launch.rendezvous.master_host);
        defaults.set("MASTER_PORT", launch.rendezvous.master_port);
    }
    for (const auto& [name, value] : plan.identity) identity.set(name, value);
    for (const auto& [name, value] : plan.defaults) defaults.set(name, value);
    const std::string seen =
        identity.get("ROCR_VISIBLE_DEVICES").value_or(identity.text("CUDA_VISIBLE_DEVICES"));
    if (!plan.gpus.empty() && os::split(seen, ',').size() == plan.gpus.size())
        point_at_own_gpus(defaults, plan, seat);
    return assignment;
}

void assign_nccl_port(Assignment& assignment, int port) {
    assignment.defaults.set("NCCL_RAS_ADDR", fmt::format("localhost:{}", port));
}

void assign_forked(Assignment& assignment, const Launch& launch, const placement::RankPlan& plan,
                   const os::Environment& user) {
    auto& [identity, defaults] = assignment;
    const long long rank = identity.number("RANKRUN_RANK").value_or(0);
    set_all(identity, {"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"}, rank);
    set_all(identity, {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}, launch.layout.ranks);
    identity.set(kForkedInVariable, step_name(user));
    if (user.has("SLURM_JOB_ID")) {
        identity.set("SLURM_PROCID", rank);
        identity.set("SLURM_LOCALID", identity.text("RANKRUN_LOCAL_RANK"));
        set_all(identity, {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, launch.layout.ranks);
    }

    defaults.set("OMPI_MCA_schizo", "^orte,slurm");  // else Open MPI 4 runs each rank as a job of its own
    defaults.set("MPIR_CVAR_PMI_VERSION", "1");      // else MPICH 5 aborts
    defaults.set("OMPI_MCA_shmem", "mmap");  // else it makes trial segments, which a kill leaves behind
    // As mpirun does: the PSM libraries that Open MPI loads would turn a crash into exit code 1 and a stray
    // file.
    set_all(defaults, {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}, 1);
    if (!plan.own_cores) defaults.set("OMPI_MCA_mpi_oversubscribe", "1");  // else it spins
    // ULFM. Without the second, MPI_Finalize would wait for the dead.
    if (launch.goes_on) set_all(defaults, {"OMPI_MCA_mpi_ft_enable", "OMPI_MCA_async_mpi_finalize"}, 1);

    if (!launch.rendezvous.rrun_dir.empty()) defaults.set("RRUN_COORD_DIR", launch.rendezvous.rrun_dir);
    if (!launch.rendezvous.ranks_dir.empty()) defaults.set("RANKRUN_COORD_DIR", launch.rendezvous.ranks_dir);
    if (launch.rendezvous.store_port != 0) {
        defaults.set("RANKRUN_ADDR",
                     os::Endpoint{launch.rendezvous.master_host, launch.rendezvous.store_port}.text());
        defaults.set("RANKRUN_TOKEN", launch.rendezvous.store_token);
    }
}

os::Environment combine(os::Environment user, const Assignment& assignment) {
    std::string marks = user.text(kDefaultsVariable);
    for (const auto& [name, value] : assignment.defaults.entries()) {
        if (user.has(name)) continue;
        user.set(name, value);
        marks.append(default_mark(name, value)).append(1, ',');
    }
    user.set(kDefaultsVariable, marks);
    for (const auto& [name, value] : assignment.identity.entries()) user.set(name, value);
    return user;
}

std::vector<std::string> ineffective_settings(const App& app, const os::Environment& inherited,
                                              const Assignment& assignment) {
    std::vector<std::string> warnings;
    for (const Setting& setting : app.settings) {
        if (!setting.value) {
            if (!inherited.has(setting.name)) {
                warnings.push_back(fmt::format(
                    "-x {0} passes nothing on, since {0} is not set; give it a value", setting.name));
            }
        } else if (assignment.identity.get(setting.name).value_or(*setting.value) != *setting.value) {
            warnings.push_back(
                fmt::format("-x {} has no effect, since rankrun sets that for each rank{}", setting.name,
                            setting.name.ends_with("_VISIBLE_DEVICES") ? "; choose GPUs with -g" : ""));
        }
    }
    return warnings;
}

}  // namespace rankrun::launcher
