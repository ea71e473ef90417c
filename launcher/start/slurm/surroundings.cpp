#include "start/slurm/surroundings.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rankrun/placement/binding.hpp>

#include "io/console.hpp"
#include "os/enclosing_step.hpp"
#include "os/text.hpp"
#include "os/unique_fd.hpp"
#include "ranks/environment.hpp"
#include "ranks/spawn.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {
namespace {

void forget_other_step(os::Environment& environment) {
    if (!environment.has("SLURM_STEP_ID") && !environment.has("SLURMD_NODENAME")) return;
    const auto step = os::EnclosingStep::find();
    if (!step || step->is_named_by(environment)) return;
    if (!step->is_in_job(environment)) {  // salloc was run inside another job
        environment.erase_matching(
            {"SLURMD_NODENAME", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"});
    }
    if (!environment.has("SLURM_STEP_ID")) return;
    environment.erase_matching({"SLURM_STEP*", "SLURM_SRUN_COMM_*", "SLURM_LAUNCH_NODE_IPADDR", "SLURM_PTY_*",
                                "SLURM_CPU_BIND*", "SLURM_CPU_FREQ_REQ", "SLURM_DISTRIBUTION",
                                "SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_MPI_TYPE", "SLURM_PMIX*",
                                "SLURMD_TRES_*", "SLURMD_DEBUG"});
}

std::optional<std::string> narrowed_gpus(const os::Environment& environment, int seen) {
    const std::string name = environment.text("SLURMD_NODENAME");
    const long long in_step = environment.number("SLURM_GPUS_ON_NODE").value_or(0);
    if (name.empty() || !environment.has("SLURM_JOB_ID") || environment.has("CUDA_VISIBLE_DEVICES") ||
        environment.has("ROCR_VISIBLE_DEVICES") || seen <= in_step)
        return std::nullopt;

    // A job that holds shares of GPUs holds no whole GPU, but may use those that the shares are of.
    if (environment.number("SLURM_SHARDS_ON_NODE") > 0)
        return environment.get(environment.has("SLURM_STEP_GPUS") ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS");

    const SlurmJob job = SlurmJob::describe(environment, job_record(environment));
    const HeldNode* const node = job.on_record ? job.node(name) : nullptr;
    if (node == nullptr || (node->gpus > 0 && node->gpu_indices.empty())) return std::nullopt;
    if (in_step > 0) {
        const auto listed = environment.get("SLURM_STEP_GPUS");
        return listed || node->gpus == 0 ? listed
                                         : os::join(expand_hosts('[' + node->gpu_indices + ']'), ",");
    }
    const bool managed =
        node->gpus > 0 || (',' + node_fact(name, "Gres", environment)).find(",gpu:") != std::string::npos;
    return managed ? std::optional<std::string>("") : std::nullopt;
}

std::string slurm_version(const os::Environment& inherited) {
    try {
        const CommandResult result = run_command({"srun", "--version"}, inherited, std::chrono::seconds(2));
        const std::vector<std::string> lines = os::split(result.output, '\n');
        return result.code != 0 || lines.empty() ? "" : lines.back().substr(lines.back().rfind(' ') + 1);
    } catch (const ExitError&) {
        return "";  // containers often have Slurm's variables but not its commands
    }
}

void describe_node(os::Environment& environment, const Layout& layout, const NodeAssignment& node, int cpus) {
    if (const auto name = environment.get(kJobNameVariable)) environment.set("SLURM_JOB_NAME", *name);
    environment.erase_matching({kJobNameVariable, "SLURM_EXTERNAL_LAUNCHER", "SLURM_NTASKS_PER_*",
                                "SLURM_CPU_BIND*", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
                                "SLURM_GTIDS"});

    std::vector<int> counts(static_cast<std::size_t>(layout.hosts));
    std::vector<std::string> nodes(counts.size()), neighbours;
    int launchers = 0;
    for (const NodeAssignment& each : layout.nodes) {
        if (each.ranks == 0) continue;
        ++launchers;
        counts.at(static_cast<std::size_t>(each.node_rank)) += each.ranks;
        nodes[static_cast<std::size_t>(each.node_rank)] = each.slurm_node;
        for (int index = 0; each.node_rank == node.node_rank && index < each.ranks; ++index)
            neighbours.push_back(std::to_string(each.rank_at(index)));
    }
    environment.set("SLURM_NNODES", layout.hosts);
    environment.set("SLURM_NODEID", node.node_rank);
    environment.set("SLURM_TASKS_PER_NODE", compress_counts(counts));
    if (std::ranges::count(counts, counts[0]) == layout.hosts)
        environment.set("SLURM_NTASKS_PER_NODE", counts[0]);
    if (cpus > 0) environment.set("SLURM_CPUS_PER_TASK", cpus);
    // This is Slurm's own limit. A longer SLURM_GTIDS would bloat every rank's environment.
    constexpr std::size_t kMaxTasksOnANode = 512;
    if (neighbours.size() <= kMaxTasksOnANode) environment.set("SLURM_GTIDS", os::join(neighbours, ","));

    if (!environment.has("SLURM_STEP_NODELIST")) return;
    environment.set("SLURM_STEP_NUM_NODES", layout.hosts);
    environment.set("SLURM_STEP_TASKS_PER_NODE", compress_counts(counts));
    if (launchers == layout.hosts && !layout.scattered) environment.set("SLURM_DISTRIBUTION", "block");
    if (!nodes[0].empty() && nodes != expand_hosts(environment.text("SLURM_STEP_NODELIST")))
        environment.set("SLURM_STEP_NODELIST", os::join(nodes, ","));
}

}  // namespace

Surroundings current_surroundings(const std::vector<std::string>& arguments) {
    const os::UniqueFd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    Surroundings here{os::Environment::current(), ::getpid(), static_cast<bool>(terminal)};
    if (here.environment.has("SLURM_CPUS_ON_NODE")) here.cpus = placement::current_binding().cpus.size();
    forget_other_step(here.environment);
    here.relayed = read_relayed(arguments, here.environment.text("SLURMD_NODENAME"));
    here.job_record = [] { return job_record(os::Environment::current()); };

    return here;
}

std::string why_not_slurm(const RendezvousOptions& rendezvous, const PlacementOptions& placement,
                          const os::Environment& environment) {
    if (rendezvous.backend == "local") return "--backend local was given";
    if (!placement.topology.empty()) return "--topology was given";
    if (environment.get(kForkedInVariable) == step_name(environment))
        return "this is inside a rank that rankrun forked";
    if (in_step(environment) || environment.has("SLURM_JOB_ID")) return "";
    if (rendezvous.backend == "slurm")
        throw Error(
            "the slurm backend was asked for, but this is not inside a Slurm job; use srun, salloc or "
            "sbatch");
    return "this is not inside a Slurm job";
}

bool in_step(const os::Environment& environment) {
    // Slurm's batch, extern and interactive steps have ids from this value up. Their processes are not tasks.
    constexpr long long kReservedSteps = 0xfffffff0;
    return environment.number("SLURM_STEP_ID").value_or(kReservedSteps) < kReservedSteps;
}

bool in_interactive_shell(const Surroundings& here) {
    return here.environment.has("SLURM_PTY_PORT") && here.has_terminal &&
           here.environment.number("SLURM_TASK_PID") != here.pid;
}

bool is_users_task(const Surroundings& here, const RendezvousOptions& rendezvous,
                   const PlacementOptions& placement, const StartOptions& start) {
    return !here.relayed && why_not_slurm(rendezvous, placement, here.environment).empty() &&
           in_step(here.environment) && !start.overlaps_steps && !in_interactive_shell(here);
}

std::string step_name(const os::Environment& environment) {
    return environment.text("SLURM_JOB_ID") + '.' + environment.text("SLURM_STEP_ID");
}

Scheduler describe_slurm(const os::Environment& environment, bool describes_ranks) {
    const long long requeues =
        std::clamp(environment.number("SLURM_RESTART_COUNT").value_or(0), 0LL, 1LL << 30);
    Scheduler slurm{environment.text("SLURM_JOB_ID"), environment.text("SLURM_STEP_ID"),
                    environment.text("SLURMD_NODENAME"), environment.text("SLURM_LAUNCH_NODE_IPADDR"),
                    static_cast<int>(requeues)};
    if (!environment.has("SLURM_JOB_ID")) return slurm;
    slurm.sets_variable = [](std::string_view name) { return name.starts_with("SLURM"); };
    slurm.rank_variables = {"SLURM_PROCID", "SLURM_NODEID", "SLURM_GTIDS"};
    slurm.version = [&environment] { return slurm_version(environment); };
    slurm.allowed_gpus = [&environment](int seen) { return narrowed_gpus(environment, seen); };
    if (!describes_ranks) return slurm;
    slurm.describe_node = [](os::Environment& shared, const Layout& layout, const NodeAssignment& node,
                             const App& app, int cpus) {
        describe_node(shared, layout, node, cpus);
        for (const Setting& setting : app.settings) {
            if (setting.name.starts_with("SLURM_") && setting.value) shared.set(setting.name, *setting.value);
        }
    };
    slurm.describe_rank = [](os::Environment& own, int rank, int local_rank, int ranks) {
        own.set("SLURM_PROCID", rank);
        own.set("SLURM_LOCALID", local_rank);
        for (const char* const name : {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"})
            own.set(name, ranks);
    };
    return slurm;
}

void warn_of_oom_kill(Role& role, const FailureRules& failure, const os::Environment& environment) {
    if (failure.action == OnFailure::abort || environment.number("SLURM_OOM_KILL_STEP") != 1) return;
    role.warnings.emplace_back(
        "Slurm ends this whole step if one rank runs out of memory, whatever --on-failure says; "
        "give Slurm --oom-kill-step=0");
}

}  // namespace rankrun::launcher
