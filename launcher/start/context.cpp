#include "start/context.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/wording.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/variables.hpp"
#include "start/hosts.hpp"
#include "start/slurm/srun_arguments.hpp"

namespace rankrun::launcher {
namespace {

// Slurm numbers its batch, extern and interactive steps from here up; their processes are not tasks.
constexpr long long kReservedSteps = 0xfffffff0;

bool in_step(const os::Environment& environment) {
    const auto step = environment.number("SLURM_STEP_ID");
    return step && *step < kReservedSteps;
}

bool in_interactive_shell(const Surroundings& here) {
    return here.environment.has("SLURM_PTY_PORT") && here.has_terminal &&
           here.environment.number("SLURM_TASK_PID") != here.pid;
}

bool passthrough_suffices(const JobSpec& spec) {
    const std::string for_ranks = spec.apps.front().setting("RANKRUN_BACKEND");
    return !spec.counts_ranks() && !spec.needs_agent && for_ranks != "file" && for_ranks != "env" &&
           spec.backend != "file" && spec.backend != "env" && spec.coord_dir.empty() &&
           spec.coord_address.empty() && spec.interface.empty() && !spec.keep_files;
}

std::string meeting_backend(const JobSpec& spec, const os::Environment& environment, bool by_slurm) {
    if (spec.backend != "auto") return spec.backend;
    if (!spec.coord_address.empty()) return "env";
    if (!spec.coord_dir.empty()) return "file";
    if (by_slurm) return "slurm";
    if (environment.has("RANKRUN_COORD_DIR")) return "file";
    if (environment.has("RANKRUN_ADDR")) return "env";
    throw Error(
        "the launchers need a place to meet; give -d with a folder that all nodes share, or --coord-addr");
}

Context joined_context(const JobSpec& spec, const os::Environment& environment) {
    Context context{{Mode::joined, *spec.node_rank, *spec.nodes}, "--node-rank was given"};
    if (context.launchers > 1) context.backend = meeting_backend(spec, environment, false);
    return context;
}

void remark_on_oom_kill_step(Context& context, const JobSpec& spec, const os::Environment& environment) {
    if (spec.failure.action == OnFailure::abort || environment.number("SLURM_OOM_KILL_STEP") != 1) return;
    context.warnings.emplace_back(
        "Slurm ends this whole step if one rank runs out of memory, whatever --on-failure says; "
        "give Slurm --oom-kill-step=0");
}

// Whether a list of visible GPUs is the user's choice, and not Slurm's.
bool narrows_gpus(const os::Environment& environment, const std::string& variable) {
    const auto visible = environment.get(variable);
    return visible &&
           std::ssize(os::split(*visible, ',')) != environment.number("SLURM_GPUS_ON_NODE").value_or(0);
}

// A launcher of rankrun's own srun stands for all that the job asked of its node.
void take_over_request(Context& context, const HeldNode& request, const os::Environment& environment) {
    context.why = "rankrun's own srun started this launcher";
    context.relayed = true;
    context.tasks = request.tasks;
    // The step's own count is the node's, or one that the user gave to srun.
    context.asked_cpus =
        context.asked_cpus > 0 ? std::min(context.asked_cpus, request.asked_cpus) : request.asked_cpus;
    const auto check = [&](int held, const char* noun, const char* variable) {
        const long long given = environment.number(variable).value_or(0);
        if (given >= held) return;
        context.warnings.push_back(fmt::format(
            "on a node where the job holds {}, Slurm gave this step {}; -v shows the srun that asked",
            counted(held, noun), given));
    };
    check(request.gpus, "GPU", "SLURM_GPUS_ON_NODE");
    check(context.asked_cpus, "CPU", "SLURM_CPUS_ON_NODE");
}

Context task_context(const JobSpec& spec, const Surroundings& here) {
    const os::Environment& environment = here.environment;
    const auto task = environment.number("SLURM_PROCID");
    const auto tasks =
        environment.number(environment.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
    if (!task || !tasks || *task < 0 || *task >= *tasks || *tasks > kMostRanks) {
        throw Error(
            "SLURM_STEP_ID is set, but SLURM_PROCID and SLURM_STEP_NUM_TASKS do not describe a task; "
            "use --backend local to ignore Slurm");
    }
    const auto nodes = environment.number("SLURM_STEP_NUM_NODES");
    if (spec.nodes && nodes && *spec.nodes != *nodes) {
        throw Error(fmt::format("-N {} was given, but this step has {}; give -N to srun instead", *spec.nodes,
                                counted(*nodes, "node")));
    }
    Context context{{Mode::hybrid, static_cast<int>(*task), static_cast<int>(*tasks)},
                    "this is a task of an srun step, and an option needs ranks to be forked"};
    context.asked_cpus = requested_count(environment.text("SLURM_CPUS_PER_TASK"));
    if (here.relayed) {
        take_over_request(context, *here.relayed, environment);
    } else if (passthrough_suffices(spec)) {
        if (*tasks > 1 && here.lacks_pmi && here.lacks_pmi(spec.apps.front().command)) {
            context.why =
                "this is a task of an srun step, which offers the program's MPI no PMI that it can use";
        } else {
            context.mode = Mode::passthrough;
            context.why = "this is a task of an srun step";
        }
    }
    remark_on_oom_kill_step(context, spec, environment);
    if (context.mode == Mode::hybrid && *tasks > kMostLaunchers) {
        throw Error(fmt::format("{} launchers are more than the {} of one job; run one task a node", *tasks,
                                kMostLaunchers));
    }
    context.job = step_name(environment);
    if (*tasks > 1) context.backend = meeting_backend(spec, environment, true);
    if (!environment.has("RANKRUN_COORD_DIR") && environment.has("HOME")) {
        context.folder = fmt::format("{}/.rankrun-{}", environment.text("HOME"), step_name(environment));
    }
    return context;
}

// Whether -n is what the job asked of each node. Someone who gives the whole job's count expects it to mean
// that.
bool fits_each_node(const JobSpec& spec, const Context& context) {
    int tasks = 0;
    bool as_tasks = true, as_gpus = true;
    for (const StepPart& part : context.step) {
        for (const HeldNode& node : part.nodes) {
            tasks += node.tasks;
            as_tasks &= context.allocation.parts[part.part].counts_tasks && node.tasks == spec.ranks;
            as_gpus &= spec.slots_in(node.gpus) == spec.ranks;
        }
    }
    return as_tasks || (as_gpus && (tasks != spec.ranks || tasks == context.launchers));
}

void remark_on_allocation(Context& context, const JobSpec& spec, const os::Environment& environment) {
    for (const StepPart& part : context.step) {
        const JobPart& held = context.allocation.parts[part.part];
        if (!held.has_gpus_on_only_some_nodes()) continue;
        context.warnings.push_back(fmt::format(
            "only some of {} have GPUs, which one step cannot ask for, so "
            "ranks run without; ask for the two kinds apart, as in 'salloc -N2 --gpus-per-node=4 : -N1'",
            held.node_list));
    }
    for (const std::string variable : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
        if (!narrows_gpus(environment, variable) || context.step.at(0).nodes.at(0).gpus == 0) continue;
        context.warnings.push_back(variable + " has no effect, since srun sets it anew; choose GPUs with -g");
        break;
    }
    if (context.launchers == 1 || spec.dialect == Dialect::mpirun) return;
    const bool chose_nodes = spec.nodes || !spec.hosts.empty() ||
                             SrunArguments(spec.srun_arguments).has({"nodes", "nodelist", "nodefile"});
    if (spec.ranks && !chose_nodes && spec.node_rules.spares == 0 && !fits_each_node(spec, context)) {
        context.warnings.push_back(fmt::format(
            "-n {} is per node, so the allocation's {} nodes run {}; -N or --total changes that", *spec.ranks,
            context.launchers, counted(1LL * *spec.ranks * context.launchers, "rank")));
    }
    // srun sets this for its tasks whether or not it was asked to.
    const std::string order = environment.has("SLURM_STEP_ID") ? "" : environment.text("SLURM_DISTRIBUTION");
    if (order.starts_with("cyclic") || order.starts_with("plane") || order.starts_with("arbitrary") ||
        environment.has("SLURM_HOSTFILE")) {
        context.warnings.emplace_back(
            "ranks are numbered node by node, whatever --distribution or SLURM_HOSTFILE says; "
            "'srun rankrun' keeps Slurm's numbering");
    }
}

Context allocation_context(const JobSpec& spec, const Surroundings& here, bool interactive) {
    const os::Environment& environment = here.environment;
    Context context{
        {Mode::allocation},
        interactive ? "this is an interactive shell under srun --pty" : "this is inside a Slurm allocation"};
    context.overlap = interactive || spec.dialect == Dialect::mpirun;  // several mpiruns can run at once
    context.allocation = SlurmJob::describe(environment, here.job_record ? here.job_record() : "");
    context.step = choose_nodes(context.allocation, spec, environment);
    context.launchers = 0;
    for (const StepPart& part : context.step) context.launchers += static_cast<int>(part.nodes.size());

    const std::vector<JobPart>& parts = context.allocation.parts;
    if (parts.size() == 1 && parts[0].nodes.size() == 1 && environment.has("SLURMD_NODENAME") &&
        !environment.has("SLURM_STEP_ID") && spec.srun_arguments.empty()) {
        const HeldNode& node = parts[0].nodes[0];
        // A step would undo what the script has narrowed.
        const bool narrowed = narrows_gpus(environment, "CUDA_VISIBLE_DEVICES") ||
                              narrows_gpus(environment, "ROCR_VISIBLE_DEVICES") ||
                              here.cpus < environment.number("SLURM_CPUS_ON_NODE");
        if (environment.number("SLURM_OOM_KILL_STEP") != 1 || !context.allocation.on_record || narrowed ||
            spec.dry_run) {
            Context local{{.tasks = node.tasks, .asked_cpus = node.asked_cpus},
                          "this is a batch job of one node"};
            local.listed_as = node.name;
            if (!spec.dry_run) remark_on_oom_kill_step(local, spec, environment);
            return local;
        }
        context.why = "Slurm would end this whole batch job if a rank ran out of memory in it";
        context.overlap = true;  // so that several can still run at once
    }
    if (here.job_record && !context.allocation.on_record) {
        context.warnings.emplace_back(
            "scontrol does not show this job, so srun chooses the GPUs and may leave some out; "
            "see what 'scontrol show job $SLURM_JOB_ID' says");
    }
    remark_on_allocation(context, spec, environment);
    return context;
}

// Outside Slurm, or ignoring it.
Context own_context(const JobSpec& spec, const char* why) {
    Context context{{Mode::local}, why};
    context.hosts = distinct_hosts(spec);
    if (context.hosts.empty()) return context;
    context.listed_as = context.hosts[0].name;
    if (context.hosts.size() == 1 && context.hosts[0].user.empty() && is_this_host(context.listed_as))
        return context;
    if (std::ssize(context.hosts) > kMostLaunchers)
        throw Error(
            fmt::format("{} hosts are more than the {} of one job", context.hosts.size(), kMostLaunchers));
    context.mode = Mode::ssh;
    context.launchers = static_cast<int>(context.hosts.size());
    context.why = "other hosts are listed";
    return context;
}

Context choose_context(const JobSpec& spec, const Surroundings& here) {
    const os::Environment& environment = here.environment;
    if (here.relayed) return task_context(spec, here);
    if (!spec.torch.endpoint.empty() || spec.is_open())
        return {{Mode::joined, spec.node_rank.value_or(0), *spec.nodes},
                spec.torch.endpoint.empty() ? "-N has a range" : "--nnodes was given"};
    if (spec.node_rank) return joined_context(spec, environment);
    if (spec.backend == "local") return own_context(spec, "--backend local was given");
    if (!spec.topology.empty()) return own_context(spec, "--topology was given");
    if (environment.get(kForkedInVariable) == step_name(environment)) {
        return own_context(spec, "this is inside a rank that rankrun forked");
    }
    if (in_step(environment)) {
        // mpirun starts its job in the allocation, wherever in that it runs.
        if (spec.dialect == Dialect::mpirun) return allocation_context(spec, here, true);
        if (!spec.hosts.empty() && !in_interactive_shell(here))
            throw Error("hosts were listed, but srun has chosen this step's; give them to srun --nodelist");
        return in_interactive_shell(here) ? allocation_context(spec, here, true) : task_context(spec, here);
    }
    if (environment.has("SLURM_JOB_ID")) return allocation_context(spec, here, false);
    if (spec.backend == "slurm") {
        throw Error(
            "the slurm backend was asked for, but this is not inside a Slurm job; use srun, salloc or "
            "sbatch");
    }
    return own_context(spec, "this is not inside a Slurm job");
}

}  // namespace

Context find_context(const JobSpec& spec, const Surroundings& here) {
    Context context = choose_context(spec, here);
    if (!spec.coord_dir.empty() || context.backend != "file") context.folder = spec.coord_dir;
    if (context.mode == Mode::local && spec.nodes > 1 && spec.topology.empty()) {
        throw Error(fmt::format("-N {} needs a Slurm allocation, or --node-rank on each of the launchers; {}",
                                *spec.nodes, context.why));
    }
    const auto unused = [&context](const char* option, const char* reason) {
        if (context.launcher == 0)
            context.warnings.push_back(fmt::format("{} has no effect, since {}", option, reason));
    };
    if (!spec.srun_arguments.empty() && context.mode != Mode::allocation && !context.relayed) {
        unused("--srun-arg", "rankrun starts no srun here");
    }
    if (!spec.ssh.empty() && context.mode != Mode::ssh && spec.dialect == Dialect::rankrun &&
        !context.relayed)
        unused("--ssh",
               context.mode == Mode::allocation ? "srun starts the launchers" : "no other host is listed");
    if (!spec.excluded.empty() && context.mode != Mode::allocation && context.hosts.empty() &&
        !context.relayed)
        unused("--exclude", "rankrun does not choose the nodes here");
    if (context.mode == Mode::local && !spec.coord_address.empty())
        unused("--coord-addr", "this job has one launcher");
    if (context.mode == Mode::local && !spec.interface.empty())
        unused("--interface", "this job has one launcher");
    if (!spec.failure.requeue_codes.empty() && !here.environment.has("SLURM_JOB_ID") && !context.relayed)
        unused("--requeue-on", "this is no Slurm job");
    if (spec.node_rules.spares >= context.launchers)
        throw Error(fmt::format("--spare-nodes {} leaves none of the job's {} for ranks",
                                spec.node_rules.spares, counted(context.launchers, "launcher")));
    // Launchers that are started by hand may each have another -n.
    const int working = context.launchers - spec.node_rules.spares, each = spec.ranks.value_or(0);
    if (context.mode != Mode::joined && !spec.total && each > kMostRanks / working)
        throw Error(fmt::format("{} ranks on each of {} nodes are more than the {} of one job", each, working,
                                kMostRanks));
    if (context.launcher == 0 && !context.relayed)
        context.warnings.insert(context.warnings.end(), spec.notices.begin(), spec.notices.end());
    return context;
}

const char* mode_name(Mode mode) {
    switch (mode) {
        case Mode::joined: return "joined";
        case Mode::hybrid: return "hybrid";
        case Mode::passthrough: return "passthrough";
        case Mode::allocation: return "allocation";
        case Mode::ssh: return "ssh";
        case Mode::remote: return "remote";
        case Mode::local: break;
    }
    return "local";
}

}  // namespace rankrun::launcher
