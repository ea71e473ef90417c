#include "context/context.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "context/srun_arguments.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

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

bool passthrough_suffices(const Options& options) {
    const std::string for_ranks = options.setting("RANKRUN_BACKEND");
    return !options.counts_ranks() && !options.needs_agent && for_ranks != "file" && for_ranks != "env" &&
           options.backend != "file" && options.backend != "env" && options.coord_dir.empty() &&
           options.coord_address.empty() && options.interface.empty() && !options.keep_files;
}

std::string meeting_backend(const Options& options, const os::Environment& environment, bool by_slurm) {
    if (options.backend != "auto") return options.backend;
    if (!options.coord_address.empty()) return "env";
    if (!options.coord_dir.empty()) return "file";
    if (by_slurm) return "slurm";
    if (environment.has("RANKRUN_COORD_DIR")) return "file";
    if (environment.has("RANKRUN_ADDR")) return "env";
    throw Error(
        "the launchers need a place to meet; give -d with a folder that all nodes share, or --coord-addr");
}

Context joined_context(const Options& options, const os::Environment& environment) {
    Context context{Mode::joined, "--node-rank was given", *options.node_rank, *options.nodes};
    if (context.launchers > 1) context.backend = meeting_backend(options, environment, false);
    return context;
}

void remark_on_oom_kill_step(Context& context, const Options& options, const os::Environment& environment) {
    if (options.failure.action == OnFailure::abort || environment.number("SLURM_OOM_KILL_STEP") != 1) return;
    context.warnings.emplace_back(
        "Slurm ends this whole step if one rank runs out of memory, whatever --on-failure says; "
        "give Slurm --oom-kill-step=0");
}

// Whether CUDA_VISIBLE_DEVICES is the user's choice, and not Slurm's.
bool narrows_gpus(const os::Environment& environment) {
    const auto visible = environment.get("CUDA_VISIBLE_DEVICES");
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

Context task_context(const Options& options, const Surroundings& here) {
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
    if (options.nodes && nodes && *options.nodes != *nodes) {
        throw Error(fmt::format("-N {} was given, but this step has {}; give -N to srun instead",
                                *options.nodes, counted(*nodes, "node")));
    }
    Context context{Mode::hybrid, "this is a task of an srun step, and an option needs ranks to be forked",
                    static_cast<int>(*task), static_cast<int>(*tasks)};
    context.asked_cpus = requested_count(environment.text("SLURM_CPUS_PER_TASK"));
    if (here.relayed) {
        take_over_request(context, *here.relayed, environment);
    } else if (passthrough_suffices(options)) {
        if (*tasks > 1 && here.lacks_pmi && here.lacks_pmi(options.command)) {
            context.why =
                "this is a task of an srun step, which offers the program's MPI no PMI that it can use";
        } else {
            context.mode = Mode::passthrough;
            context.why = "this is a task of an srun step";
        }
    }
    remark_on_oom_kill_step(context, options, environment);
    if (context.mode == Mode::hybrid && *tasks > kMostLaunchers) {
        throw Error(fmt::format("{} launchers are more than the {} of one job; run one task a node", *tasks,
                                kMostLaunchers));
    }
    context.job = step_name(environment);
    if (*tasks > 1) context.backend = meeting_backend(options, environment, true);
    if (!environment.has("RANKRUN_COORD_DIR") && environment.has("HOME")) {
        context.folder = fmt::format("{}/.rankrun-{}", environment.text("HOME"), step_name(environment));
    }
    return context;
}

// Whether -n is what the job asked of each node. Someone who gives the whole job's count expects it to mean
// that.
bool fits_each_node(const Options& options, const Context& context) {
    int tasks = 0;
    bool as_tasks = true, as_gpus = true;
    for (const StepPart& part : context.step) {
        for (const HeldNode& node : part.nodes) {
            tasks += node.tasks;
            as_tasks &= context.allocation.parts[part.part].counts_tasks && node.tasks == options.ranks;
            as_gpus &= node.gpus / options.gpus_per_rank.value_or(1) == options.ranks;
        }
    }
    return as_tasks || (as_gpus && (tasks != options.ranks || tasks == context.launchers));
}

void remark_on_allocation(Context& context, const Options& options, const os::Environment& environment) {
    for (const StepPart& part : context.step) {
        const JobPart& held = context.allocation.parts[part.part];
        if (!held.has_gpus_on_only_some_nodes()) continue;
        context.warnings.push_back(fmt::format(
            "only some of {} have GPUs, which one step cannot ask for, so "
            "ranks run without; ask for the two kinds apart, as in 'salloc -N2 --gpus-per-node=4 : -N1'",
            held.node_list));
    }
    if (narrows_gpus(environment) && context.step.at(0).nodes.at(0).gpus > 0) {
        context.warnings.emplace_back(
            "CUDA_VISIBLE_DEVICES has no effect, since srun sets it anew; choose GPUs with -g");
    }
    if (context.launchers == 1) return;
    const bool chose_nodes =
        options.nodes || SrunArguments(options.srun_arguments).has({"nodes", "nodelist", "nodefile"});
    if (options.ranks && !chose_nodes && !fits_each_node(options, context)) {
        context.warnings.push_back(fmt::format(
            "-n {} is per node, so the allocation's {} nodes run {}; -N or --total changes that",
            *options.ranks, context.launchers, counted(1LL * *options.ranks * context.launchers, "rank")));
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

Context allocation_context(const Options& options, const Surroundings& here, bool interactive) {
    const os::Environment& environment = here.environment;
    Context context{Mode::allocation, interactive ? "this is an interactive shell under srun --pty"
                                                  : "this is inside a Slurm allocation"};
    context.overlap = interactive;
    context.allocation = SlurmJob::describe(environment, here.job_record ? here.job_record() : "");
    context.step = choose_nodes(context.allocation, options, environment);
    context.launchers = 0;
    for (const StepPart& part : context.step) context.launchers += static_cast<int>(part.nodes.size());

    const std::vector<JobPart>& parts = context.allocation.parts;
    if (parts.size() == 1 && parts[0].nodes.size() == 1 && environment.has("SLURMD_NODENAME") &&
        !environment.has("SLURM_STEP_ID") && options.srun_arguments.empty()) {
        const HeldNode& node = parts[0].nodes[0];
        // A step would undo what the script has narrowed.
        const bool narrowed =
            narrows_gpus(environment) || here.cpus < environment.number("SLURM_CPUS_ON_NODE");
        if (environment.number("SLURM_OOM_KILL_STEP") != 1 || !context.allocation.on_record || narrowed ||
            options.dry_run) {
            Context local{
                .why = "this is a batch job of one node", .tasks = node.tasks, .asked_cpus = node.asked_cpus};
            if (!options.dry_run) remark_on_oom_kill_step(local, options, environment);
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
    remark_on_allocation(context, options, environment);
    return context;
}

Context choose_context(const Options& options, const Surroundings& here) {
    const os::Environment& environment = here.environment;
    if (here.relayed) return task_context(options, here);
    if (options.node_rank) return joined_context(options, environment);
    if (options.backend == "local") return {Mode::local, "--backend local was given"};
    if (!options.topology.empty()) return {Mode::local, "--topology was given"};
    if (environment.get(kForkedInVariable) == step_name(environment)) {
        return {Mode::local, "this is inside a rank that rankrun forked"};
    }
    if (in_step(environment)) {
        return in_interactive_shell(here) ? allocation_context(options, here, true)
                                          : task_context(options, here);
    }
    if (environment.has("SLURM_JOB_ID")) return allocation_context(options, here, false);
    if (options.backend == "slurm") {
        throw Error(
            "the slurm backend was asked for, but this is not inside a Slurm job; use srun, salloc or "
            "sbatch");
    }
    return {Mode::local, "this is not inside a Slurm job"};
}

}  // namespace

Context find_context(const Options& options, const Surroundings& here) {
    Context context = choose_context(options, here);
    if (!options.coord_dir.empty() || context.backend != "file") context.folder = options.coord_dir;
    if (context.mode == Mode::local && options.nodes > 1 && options.topology.empty()) {
        throw Error(fmt::format("-N {} needs a Slurm allocation, or --node-rank on each of the launchers; {}",
                                *options.nodes, context.why));
    }
    const auto unused = [&context](const char* option, const char* reason) {
        if (context.launcher == 0)
            context.warnings.push_back(fmt::format("{} has no effect, since {}", option, reason));
    };
    if (!options.srun_arguments.empty() && context.mode != Mode::allocation && !context.relayed) {
        unused("--srun-arg", "rankrun starts no srun here");
    }
    if (context.mode == Mode::local && !options.coord_address.empty())
        unused("--coord-addr", "this job has one launcher");
    if (context.mode == Mode::local && !options.interface.empty())
        unused("--interface", "this job has one launcher");
    if (context.launcher == 0 && !context.relayed)
        context.warnings.insert(context.warnings.end(), options.notices.begin(), options.notices.end());
    return context;
}

const char* mode_name(Mode mode) {
    switch (mode) {
        case Mode::joined: return "joined";
        case Mode::hybrid: return "hybrid";
        case Mode::passthrough: return "passthrough";
        case Mode::allocation: return "allocation";
        case Mode::local: break;
    }
    return "local";
}

std::string step_name(const os::Environment& environment) {
    return environment.text("SLURM_JOB_ID") + '.' + environment.text("SLURM_STEP_ID");
}

}  // namespace rankrun::launcher
