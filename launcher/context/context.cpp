#include "context/context.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "os/unique_fd.hpp"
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

Context task_context(const Options& options, const os::Environment& environment) {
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
    if (passthrough_suffices(options)) {
        context.mode = Mode::passthrough;
        context.why = "this is a task of an srun step";
    } else if (*tasks > kMostLaunchers) {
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

Context allocation_context(const Options& options, const os::Environment& environment, bool interactive) {
    const auto nodes = static_cast<int>(environment.number("SLURM_JOB_NUM_NODES").value_or(1));
    if (options.nodes > nodes) {
        throw Error(fmt::format("-N {} was given, but this allocation has {}", *options.nodes,
                                counted(nodes, "node")));
    }
    const bool on_its_node = environment.has("SLURMD_NODENAME") && !environment.has("SLURM_STEP_ID");
    if (nodes == 1 && on_its_node && options.srun_arguments.empty()) {
        return {Mode::local, "this is a batch job of one node"};
    }
    Context context{Mode::allocation, interactive ? "this is an interactive shell under srun --pty"
                                                  : "this is inside a Slurm allocation"};
    context.launchers = options.nodes.value_or(std::min(nodes, options.total.value_or(nodes)));
    context.overlap = interactive;
    if (options.ranks && !options.nodes && nodes > 1) {
        context.warnings.push_back(
            fmt::format("-n {} is per node, so the allocation's {} nodes run {}; -N or --total changes that",
                        *options.ranks, nodes, counted(1LL * *options.ranks * nodes, "rank")));
    }
    return context;
}

Context choose_context(const Options& options, const Surroundings& here) {
    const os::Environment& environment = here.environment;
    if (options.node_rank) return joined_context(options, environment);
    if (options.backend == "local") return {Mode::local, "--backend local was given"};
    if (!options.topology.empty()) return {Mode::local, "--topology was given"};
    if (environment.get(kForkedInVariable) == step_name(environment)) {
        return {Mode::local, "this is inside a rank that rankrun forked"};
    }
    if (in_step(environment)) {
        return in_interactive_shell(here) ? allocation_context(options, environment, true)
                                          : task_context(options, environment);
    }
    if (environment.has("SLURM_JOB_ID")) return allocation_context(options, environment, false);
    if (options.backend == "slurm") {
        throw Error(
            "the slurm backend was asked for, but this is not inside a Slurm job; use srun, salloc or "
            "sbatch");
    }
    return {Mode::local, "this is not inside a Slurm job"};
}

}  // namespace

Surroundings Surroundings::current() {
    const os::UniqueFd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return {os::Environment::current(), ::getpid(), static_cast<bool>(terminal)};
}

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
    if (!options.srun_arguments.empty() && context.mode != Mode::allocation &&
        !here.environment.has(kStatusVariable)) {
        unused("--srun-arg", "rankrun starts no srun here");
    }
    if (context.mode == Mode::local && !options.coord_address.empty())
        unused("--coord-addr", "this job has one launcher");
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
