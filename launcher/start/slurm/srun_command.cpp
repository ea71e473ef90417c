#include "start/slurm/srun_command.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <array>

#include "job/exit_codes.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"
#include "start/job_transfer.hpp"
#include "start/slurm/job.hpp"
#include "start/slurm/srun_arguments.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {
namespace {

// Returns the environment for srun, which reads many variables as options. Those that describe the user's
// tasks are removed, because they would split or bind the launchers. Any variable may also be left over from
// the job that submitted this one.
os::Environment srun_environment(const SlurmJob& job, os::Environment environment) {
    environment.erase_matching({"SLURM_NTASKS*",
                                "SLURM_NPROCS*",
                                "SLURM_CPUS_PER_*",
                                "SRUN_CPUS_PER_TASK",
                                "SLURM_THREADS_PER_CORE*",
                                "SLURM_TRES_PER_TASK*",
                                "SLURM_TRES_BIND*",
                                "SLURM_GPU_BIND*",
                                "SLURM_CPU_BIND*",
                                "SLURM_MEM_BIND*",
                                "SLURM_DISTRIBUTION*",
                                "SLURM_DIST_PLANESIZE*",
                                "SLURM_ARBITRARY_NODELIST*",
                                "SLURM_HOSTFILE",
                                "SLURM_OVERCOMMIT*",
                                "SLURM_EXACT",
                                "SLURM_PTY_*",
                                "SLURM_OOM_KILL_STEP*",
                                "SLURM_GPUS_PER_TASK*",
                                "SLURM_GPUS_PER_SOCKET*",
                                "SLURM_GPUS",
                                "SLURM_GPUS_HET_*",
                                "SLURM_GPUS_PACK_*"});
    // Set this as a variable, because Slurm before 24.11 has no --oom-kill-step option.
    environment.set("SLURM_OOM_KILL_STEP", "0");
    if (const std::string name = part_variable(environment, "SLURM_JOB_NAME", 0); !name.empty())
        environment.set(kJobNameVariable, name);
    if (!job.on_record) return environment;

    // Keep each of these variables only if the job's record has the matching field. That shows that Slurm set
    // the variable for this job.
    constexpr std::array<std::array<const char*, 2>, 4> kVouchedBy{{{"SLURM_MEM_PER_CPU", "MinMemoryCPU"},
                                                                    {"SLURM_MEM_PER_NODE", "MinMemoryNode"},
                                                                    {"SLURM_MEM_PER_GPU", "MemPerTres"},
                                                                    {"SLURM_GPU_FREQ", "TresFreq"}}};
    const os::Environment before = environment;
    environment.erase_matching(
        {"SLURM_MEM_PER_*", "SLURM_GPU_FREQ*", "SLURM_GPUS_PER_NODE*", "SLURM_GRES", "SLURM_STEP_GRES"});
    for (std::size_t part = 0; part < job.parts.size(); ++part) {
        for (const auto& [name, key] : kVouchedBy) {
            const std::string fact = job.parts[part].fact(key), value = part_variable(before, name, part);
            if (fact.empty() || fact == "0" || value.empty()) continue;
            environment.set(job.parts.size() > 1 ? fmt::format("{}_HET_GROUP_{}", name, part) : name, value);
        }
    }
    if (job.parts.size() > 1) return environment;
    // Scripts read SLURM_GPUS_PER_NODE, so keep it if it matches what the job holds.
    const std::string per_node = before.text("SLURM_GPUS_PER_NODE");
    const auto holds_that = [&per_node](const HeldNode& node) {
        return node.gpus == requested_count(per_node);
    };
    if (!per_node.empty() && std::ranges::all_of(job.parts[0].nodes, holds_that))
        environment.set("SLURM_GPUS_PER_NODE", per_node);
    for (const auto& [name, value] : before.entries()) {
        if (name.find("_HET_") != std::string::npos || name.find("_PACK_") != std::string::npos) {
            if (name.starts_with("SLURM_")) environment.erase(name);
        }
    }
    return environment;
}

struct Abilities {
    bool pmix = false, binding = false;
};

// Finds out which of srun's plugins work. `srun --mpi=list` is no help, because it also lists plugins that
// cannot be loaded. This trial run loads the plugin, and then fails before it starts anything, because it
// asks for a node that the job does not have.
Abilities try_srun(const SlurmJob& job, const os::Environment& environment, bool with_pmix) {
    try {
        const std::string said =
            run_command({"srun", with_pmix ? "--mpi=pmix" : "--mpi=none", "--cpu-bind=none",
                         fmt::format("--relative={}", job.parts.at(0).nodes.size()), "true"},
                        environment, std::chrono::seconds(10))
                .output;
        return {.pmix = with_pmix && said.find("--relative") != std::string::npos,
                .binding = said.find("lacks support for cpu binding") == std::string::npos};
    } catch (const ExitError& error) {
        throw Error(fmt::format("this is inside a Slurm allocation, but {}; --backend local ignores Slurm",
                                error.what()));
    }
}

bool chooses_gpus(const SrunArguments& given) {
    return given.has({"gres", "gpus", "gpus-per-node", "gpus-per-task", "tres-per-task"});
}

// Whether the job holds shares of GPUs (shard or mps). A step cannot request whole GPUs alongside those.
bool holds_shares(const JobPart& job) {
    const std::string request = job.fact("TresPerNode");
    return request.find("shard") != std::string::npos || request.find("mps") != std::string::npos;
}

// Returns the srun options that request the GPUs which the job holds. By default a step inherits the job's
// request for GPUs, which may differ from what the job holds. A step that makes its own request inherits none
// of the job's other generic resources, so those are named too.
std::vector<std::string> resource_argv(const JobPart& job, const StepPart& part, bool per_node_is_set) {
    std::vector<std::string> resources, argv;
    for (const std::string& request : os::split(job.fact("TresPerNode"), ',')) {
        const std::string resource = request.substr(request.starts_with("gres") ? 5 : 0);
        if (!os::matches(resource, {"gpu", "gpu:*", "gpu=*"})) resources.push_back(resource);
    }
    int total = 0;
    for (const HeldNode& node : part.nodes) total += node.gpus;
    // Slurm refuses a per-node GPU count if any node of the job has fewer, even a node that the step does not
    // use.
    const bool even = std::ranges::all_of(
        job.nodes, [&job](const HeldNode& node) { return node.gpus == job.nodes[0].gpus; });
    if (total == 0 || job.has_gpus_on_only_some_nodes() || holds_shares(job)) return {};
    if (!even) {
        argv.push_back(fmt::format("--gpus={}", total));
    } else if (per_node_is_set) {
        argv.push_back(fmt::format("--gpus-per-node={}", part.nodes[0].gpus));
    } else {
        resources.push_back(fmt::format("gpu:{}", part.nodes[0].gpus));  // every site supports --gres
    }
    if (!resources.empty()) argv.push_back("--gres=" + os::join(resources, ","));
    return argv;
}

// Returns the option that gives a launcher all of its node's CPUs. With --whole, Slurm 24.11 gives a step
// that has GPUs only the cores near them. --cpus-per-task gets all cores, but needs the same count on every
// node.
std::string all_cpus_flag(const StepPart& part) {
    const HeldNode& first = part.nodes.at(0);
    const bool even =
        std::ranges::all_of(part.nodes, [&first](const HeldNode& node) { return node.cpus == first.cpus; });
    return first.gpus > 0 && first.cpus > 0 && even ? fmt::format("--cpus-per-task={}", first.cpus)
                                                    : "--whole";
}

// Returns a launcher's CPU count under --exact: what its ranks would get as tasks, not a single task's one
// CPU.
int exact_cpus(const JobSpec& spec, const StepRequest& request, const StepPart& part) {
    const HeldNode& poorest =
        *std::min_element(part.nodes.begin(), part.nodes.end(),
                          [](const HeldNode& a, const HeldNode& b) { return a.cpus < b.cpus; });
    int ranks = poorest.gpus > 0 ? spec.placement.slots_in(poorest.gpus) : poorest.tasks;
    if (spec.layout.total) ranks = (*spec.layout.total + request.launchers - 1) / request.launchers;
    const long long each =
        spec.placement.cpus_per_rank.value_or(std::max(1, poorest.asked_cpus / std::max(1, poorest.tasks)));
    return static_cast<int>(
        std::max(1LL, std::min<long long>(spec.layout.ranks.value_or(ranks) * each, poorest.cpus)));
}

// Whether rank 0 runs on the step's first node. mpirun's host list may put it on another.
bool first_is_first(const JobSpec& spec, const StepRequest& request) {
    return !spec.layout.by_slots || distinct_hosts(spec.apps, spec.layout.hosts).empty() ||
           distinct_hosts(spec.apps, spec.layout.hosts)[0].name == request.step.at(0).nodes.at(0).name;
}

// Returns the srun options for one part of the step. rankrun omits each of its own options that conflicts
// with one of the user's.
std::vector<std::string> step_argv(const JobSpec& spec, const StepRequest& request, const StepPart& part,
                                   const os::Environment& environment) {
    const SrunArguments given(spec.start.srun_arguments);
    std::vector<std::string> argv{fmt::format("--nodes={}", part.nodes.size())};
    const auto add = [&](const std::vector<std::string>& own, SrunArguments::Names unless = {}) {
        if (!given.has(unless)) argv.insert(argv.end(), own.begin(), own.end());
    };
    if (request.allocation.parts.size() > 1) add({fmt::format("--het-group={}", part.part)});
    if (part.named) {
        std::vector<std::string> names;
        for (const HeldNode& node : part.nodes) names.push_back(node.name);
        add({"--nodelist=" + os::join(names, ",")});
    }
    add({fmt::format("--ntasks={}", part.nodes.size()), "--ntasks-per-node=1"},
        {"ntasks", "ntasks-per-node"});
    if (given.has({"exact", "exclusive"})) {
        add({fmt::format("--cpus-per-task={}", exact_cpus(spec, request, part))},
            {"cpus-per-task", "cpus-per-gpu", "tres-per-task", "ntasks", "ntasks-per-node"});
    } else {
        add({given.has({"ntasks", "ntasks-per-node"}) ? "--whole" : all_cpus_flag(part)},
            {"cpus-per-task", "cpus-per-gpu", "tres-per-task"});
    }
    if (!chooses_gpus(given))
        add(resource_argv(request.allocation.parts[part.part], part, environment.has("SLURM_GPUS_PER_NODE")));
    add({"--kill-on-bad-exit=0", "--wait=0", "--no-kill", "--export=ALL"});
    // Only rank 0's launcher can be known this early. Otherwise every launcher gets a copy of stdin.
    add({!spec.program.stdin_rank                                        ? "--input=none"
         : spec.program.stdin_rank == 0 && first_is_first(spec, request) ? "--input=0"
                                                                         : "--input=all"},
        {"pty"});
    if (!environment.has("SLURM_DEBUG")) add({"--quiet"}, {"verbose"});
    // --unbuffered makes prompts appear, and gives the launchers terminals.
    if (::isatty(STDOUT_FILENO) == 1) add({"--unbuffered"});
    if (request.overlap) add({"--overlap"}, {"exclusive"});
    add(given.argv_without({"nodes", "nodelist", "nodefile", "exclude", "relative", "het-group"}));
    return argv;
}

std::vector<std::string> launcher_argv(const JobSpec& spec, JobPart job) {
    const SrunArguments given(spec.start.srun_arguments);
    const bool splits_nodes = given.has({"ntasks", "ntasks-per-node"});
    const bool gets_all_gpus =
        !chooses_gpus(given) && !job.has_gpus_on_only_some_nodes() && !holds_shares(job);
    for (HeldNode& node : job.nodes) {
        if (splits_nodes) node = {.tasks = 0};  // a launcher then has only part of a node
        if (!gets_all_gpus) node.gpus = 0;
    }
    return launcher_command(relayed_argument(job));
}

// Whether the launchers must frame their output. A single launcher need not, because its lines cannot mix
// with another's. Framing is also off if the user set srun's output options, so that those keep their effect.
bool needs_frames(const JobSpec& spec, const StepRequest& request, const os::Environment& environment) {
    const SrunArguments given(spec.start.srun_arguments);
    const auto is_set = [&environment](const char* name) { return !environment.text(name).empty(); };
    return (request.launchers > 1 || given.has({"ntasks", "ntasks-per-node"})) && !spec.start.dry_run &&
           !given.has({"label", "output", "error", "pty"}) &&
           std::ranges::none_of(std::array{"SLURM_LABELIO", "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
                                           "SRUN_OUTPUT", "SRUN_ERROR"},
                                is_set);
}

}  // namespace

SrunCommand srun_command(const JobSpec& spec, const StepRequest& request, const os::Environment& inherited,
                         const std::string& step) {
    const SrunArguments given(spec.start.srun_arguments);
    SrunCommand command{
        {"srun"}, srun_environment(request.allocation, inherited), given.value({"job-name"}).value_or(step)};
    JobSpec relayed = spec;
    relayed.output.framed = command.is_framed = needs_frames(spec, request, command.environment);
    put_job(command.environment, relayed);
    if (chooses_gpus(given) && !given.has({"gpus-per-node"}))
        command.environment.erase("SLURM_GPUS_PER_NODE");
    // Slurm 24.11 gives an overlapping step only the GPUs near its cores, but gives an "external launcher"
    // step all that the job holds. Request that by a variable, because Slurm before 23.11 has no such option.
    if ((request.overlap || given.has({"overlap"})) && request.step.at(0).nodes.at(0).gpus > 0 &&
        !chooses_gpus(given) &&
        !given.has({"ntasks", "ntasks-per-node", "exact", "exclusive", "cpus-per-task", "cpus-per-gpu"}))
        command.environment.set("SLURM_EXTERNAL_LAUNCHER", "1");

    // With PMIx, the launchers need no shared folder to meet. Without it they meet in a folder, and need no
    // plugin.
    const bool by_slurm = spec.rendezvous.backend == "slurm" ||
                          (spec.rendezvous.backend == "auto" && spec.rendezvous.folder.empty() &&
                           spec.rendezvous.address.empty());
    // Slurm's PMIx fails in a step of several parts whose nodes are not in order.
    const bool wants_pmix = by_slurm && request.step.size() == 1 && !given.has({"mpi"});
    const Abilities can = try_srun(request.allocation, command.environment, wants_pmix);
    const std::string mpi =
        given.value({"mpi"}).value_or(can.pmix || spec.rendezvous.backend == "pmix" ? "pmix" : "none");

    std::vector<std::string>& argv = command.argv;
    for (const StepPart& part : request.step) {
        if (&part != &request.step.front()) argv.emplace_back(":");
        argv.insert(argv.end(), {"--job-name=" + command.step, "--mpi=" + mpi});
        if (command.is_framed) argv.emplace_back("--label");
        if (can.binding) argv.emplace_back("--cpu-bind=none");  // without binding support, srun would warn
        for (const auto& more : {step_argv(spec, request, part, command.environment),
                                 launcher_argv(spec, request.allocation.parts[part.part])}) {
            argv.insert(argv.end(), more.begin(), more.end());
        }
    }
    return command;
}

}  // namespace rankrun::launcher
