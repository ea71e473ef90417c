// The start methods for a task of an srun step. In hybrid mode, the task is a launcher and forks its ranks.
// In passthrough mode, the task selects its GPU, binds to its cores, and then execs the program.
#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/ports.hpp"
#include "ranks/container.hpp"
#include "ranks/environment.hpp"
#include "ranks/placer.hpp"
#include "ranks/program.hpp"
#include "ranks/signals.hpp"
#include "start/launcher.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/planning_step.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/visibility_watch.hpp"

namespace rankrun::launcher {
namespace {

bool names_this_host(const std::string& name, const os::Environment& environment, bool alone) {
    if (name == host_name() || name == environment.text("SLURMD_NODENAME") || (alone && name == "127.0.0.1"))
        return true;
    try {
        const std::vector<std::string> own = own_addresses(""), named = os::resolve(name);
        return std::ranges::any_of(named, [&](const std::string& address) {
            return os::is_loopback(address) ? alone : std::ranges::count(own, address) > 0;
        });
    } catch (const Error&) {
        return false;
    }
}

// Returns the notices that task 0 prints on behalf of all tasks.
std::vector<std::string> step_notices(const JobSpec& spec, const os::Environment& user, const Offer& offer,
                                      const Launch& launch) {
    std::vector<std::string> notices;
    const int ranks = launch.layout.nodes.front().gpu_total;
    if (offer.gpu_slots > ranks && !spec.placement.gpus && !spec.placement.gpus_per_rank) {
        notices.push_back(
            fmt::format("each task is one rank with one GPU, which leaves {} of {} unused on {}; "
                        "-n gpu starts a rank for each, and --gpus-per-rank gives a rank several",
                        offer.gpu_slots - ranks, offer.gpu_slots, offer.host));
    }
    const std::string master = user.get("MASTER_ADDR").value_or(launch.endpoints.master_host);
    if (!names_this_host(master, user, launch.layout.hosts == 1)) {
        notices.push_back(fmt::format("MASTER_ADDR is {}, but rank 0 is on {}; {}", master, offer.host,
                                      user.has("MASTER_ADDR") ? "unset it, and rankrun sets it"
                                                              : "with -n 1 rankrun can find that out"));
    }
    return notices;
}

// Reserves MASTER_PORT. In a small --port-range, two steps may well derive the same port, and the tasks
// cannot agree on another. The other tasks have already exec'd the program, and would connect to whatever
// listens on the port. So if the port is taken, the whole step is cancelled.
ReservedPort reserve_master_port(std::uint16_t port, const JobSpec& spec, const Role& role,
                                 const os::Environment& environment) {
    try {
        return ReservedPort(PortRange{port, port});
    } catch (const Error&) {
        const std::string message = fmt::format(
            "port {}, which this step derives from {} as its MASTER_PORT, is in use on {}; "
            "add -n 1, and rankrun picks a free one",
            port, spec.rendezvous.port_range.option(), host_name());
        if (role.launchers == 1) throw Error(message);
        say(message);
        ask_slurm({"scancel", step_name(environment)}, environment);
        throw Error("the step cannot run without that port");
    }
}

[[noreturn]] void become_program(const JobSpec& spec, const Role& role, const os::Environment& inherited) {
    Placer placer(spec.apps, spec.layout, spec.placement, role, inherited);
    const Offer offer = placer.offer();
    const os::Endpoint master = step_master(inherited);
    const std::uint16_t port = spec.rendezvous.port_range.empty()
                                   ? master.port
                                   : step_port_in(spec.rendezvous.port_range, inherited);
    const Launch launch{.layout = own_layout(spec, role, inherited, offer),
                        .job_id = step_name(inherited),
                        .endpoints = {.master_host = master.host, .master_port = port}};
    const NodeAssignment& node = launch.layout.nodes.front();

    const App& app = spec.apps[spec.app_of(node.first_rank)];
    const os::Environment user = user_environment(inherited, app, false);
    const Program program(app.command, user);
    std::optional<ReservedPort> reserved;
    if (!spec.rendezvous.port_range.empty() && role.launcher == 0 && !user.has("MASTER_PORT")) {
        reserved = reserve_master_port(port, spec, role, inherited);
        reserved->keep_across_exec();
    }
    const placement::Plan plan = placer.place(node, launch.layout);
    const placement::RankPlan& mine = plan.ranks.front();
    Variables variables =
        rank_variables({spec.program, launch, node, node.first_rank, mine}, spec.variables, spec.apps, user);
    const Networks networks = launch.layout.hosts > 1
                                  ? judge_networks(own_interfaces(), {}, role.scheduler.submit_address)
                                  : Networks();
    add_network_variables(variables, networks, second_port_of_step(master.port), user);
    const placement::Binding binding(mine);
    const std::string refusal = judge_binding(binding, binding.apply(), node.first_rank, spec.placement);

    if (role.launcher == 0) {
        say_notices(spec.verbosity, role.warnings);
        if (!placer.sees_other_gpus()) say_notices(spec.verbosity, role.scheduler.hidden_gpu_warnings);
        say_notices(spec.verbosity, ineffective_settings(app, inherited, variables));
        say_notices(spec.verbosity, step_notices(spec, user, offer, launch));
    }
    say_notices(spec.verbosity, plan.warnings);
    say_notices(spec.verbosity, {plan.note, refusal});
    if (spec.verbosity.verbose) {
        say(fmt::format("passthrough: rank {} on {} has GPU [{}] and CPUs {}", node.first_rank, node.host,
                        gpu_text(mine), mine.cpus.text()));
    }
    if (const auto guess = placer.guess_for(0)) {
        std::set<int> own;
        for (const placement::PlannedGpu& gpu : mine.gpus) {
            if (gpu.index) own.insert(*gpu.index);
        }
        start_visibility_watch({node.first_rank, ::getpid(), *guess, own}, placer.gpus(), inherited);
    }
    if (role.scheduler.describe_rank) variables.identity.erase(kRunIdVariable);
    os::Environment environment = combine(user, variables);
    pass_into_container(environment, app.traits, user, variables, role.scheduler, "", "");
    program.exec(environment);
}

bool passthrough_suffices(const JobSpec& spec) {
    const std::string for_ranks = spec.apps.front().setting("RANKRUN_BACKEND");
    return !spec.layout.counts_ranks() && !spec.start.needs_agent && for_ranks != "file" &&
           for_ranks != "env" && spec.rendezvous.backend != "file" && spec.rendezvous.backend != "env" &&
           spec.rendezvous.folder.empty() && spec.rendezvous.address.empty() &&
           spec.rendezvous.interface.empty() && !spec.rendezvous.keep_files;
}

class SlurmTask : public LocalLauncher {
public:
    SlurmTask(const JobSpec& spec, const Surroundings& here)
        : LocalLauncher(spec, here.environment, "hybrid",
                        "this is a task of an srun step, and an option needs ranks to be forked") {
        read_step();
        if (here.relayed) {
            take_over_request(*here.relayed);
        } else if (passthrough_suffices(spec)) {
            choose_passthrough(here);
        }
        if (!role.has_starter && !spec.layout.counts_ranks()) role.default_ranks = 1;
        warn_of_oom_kill(role, spec.failure, environment_);
        if (role.forks && role.launchers > kMaxLaunchers)
            throw Error(fmt::format("{} launchers are more than the {} of one job; run one task a node",
                                    role.launchers, kMaxLaunchers));
        backend_ = backend_options(spec, spec.rendezvous, role, environment_, "slurm");
        backend_.job = step_name(environment_);
        if (backend_.backend == "file" && backend_.directory.empty() &&
            !environment_.has("RANKRUN_COORD_DIR") && environment_.has("HOME"))
            backend_.directory = fmt::format("{}/.rankrun-{}", environment_.text("HOME"), backend_.job);
    }

    std::string dry_run() override {
        return role.has_starter ? plan_as_launcher_of_step(spec_, role, backend_, environment_)
                                : LocalLauncher::dry_run();
    }

    int run() override {
        if (!role.forks) become_program(spec_, role, environment_);
        if (spec_.program.debug_rank && !role.has_starter && ::isatty(STDIN_FILENO) == 0)
            role.warnings.emplace_back(
                "srun keeps Ctrl-C and Tab from gdb; for --debug, run rankrun in salloc, without srun");
        try {
            return LocalLauncher::run();
        } catch (const std::exception& error) {
            if (role.launchers == 1 || pending_stop_signal() != 0) throw;
            say(fmt::format("on {}: {}", host_name(), error.what()));
            cancel_rendezvous(environment_);
            return exit_code_for(error);
        }
    }

private:
    void read_step() {
        const auto task = environment_.number("SLURM_PROCID");
        const auto tasks = environment_.number(
            environment_.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
        if (!task || !tasks || *task < 0 || *task >= *tasks || *tasks > kMaxRanks) {
            throw Error(
                "SLURM_STEP_ID is set, but SLURM_PROCID and SLURM_STEP_NUM_TASKS do not describe a task; "
                "use --backend local to ignore Slurm");
        }
        const auto nodes = environment_.number("SLURM_STEP_NUM_NODES");
        if (const auto asked = spec_.node_rules.most; asked && nodes && *asked != *nodes)
            throw Error(fmt::format("-N {} was given, but this step has {}; give -N to srun instead", *asked,
                                    counted(*nodes, "node")));
        role.launcher = static_cast<int>(*task);
        role.launchers = static_cast<int>(*tasks);
        role.is_remote = true;
        role.asked_cpus = requested_count(environment_.text("SLURM_CPUS_PER_TASK"));
        role.scheduler.hidden_gpu_warnings = hidden_gpu_warning(environment_);
    }

    // A launcher that rankrun's own srun started represents all tasks and CPUs that the job requested on its
    // node.
    void take_over_request(const HeldNode& request) {
        why = "rankrun's own srun started this launcher";
        role.has_starter = true;
        role.tasks = request.tasks;
        // The step's SLURM_CPUS_PER_TASK is either the whole node's count, or a value that the user gave to
        // srun.
        role.asked_cpus =
            role.asked_cpus > 0 ? std::min(role.asked_cpus, request.asked_cpus) : request.asked_cpus;
        const auto check = [&](int held, const char* noun, const char* variable) {
            const long long given = environment_.number(variable).value_or(0);
            if (given >= held) return;
            role.warnings.push_back(fmt::format(
                "on a node where the job holds {}, Slurm gave this step {}; -v shows the srun that asked",
                counted(held, noun), given));
        };
        check(request.gpus, "GPU", "SLURM_GPUS_ON_NODE");
        check(role.asked_cpus, "CPU", "SLURM_CPUS_ON_NODE");
        environment_.erase("SLURM_CPUS_PER_TASK");  // it counts the launcher's CPUs, not a rank's
        if (spec_.output.framed) environment_.erase("SLURM_LABELIO");  // a rank's own srun would read it
    }

    void choose_passthrough(const Surroundings& here) {
        if (role.launchers > 1 && here.lacks_pmi && here.lacks_pmi(spec_.apps.front())) {
            why = "this is a task of an srun step, which offers the program's MPI no PMI that it can use";
            return;
        }
        name = "passthrough";
        why = "this is a task of an srun step";
        role.forks = false;
    }

    Rendezvous rendezvous() override {
        Rendezvous meeting = meet_through_backend(backend_, spec_.rendezvous, role, environment_,
                                                  environment_.number("SLURM_STEP_NUM_NODES") == 1);
        const auto path = environment_.get(kStatusVariable);
        if (!path) return meeting;
        // A launcher that is cut off blames node 0, so only a possible leader may overwrite an existing
        // status.
        const bool may_lead = role.launcher == 0 || spec_.node_rules.failover;
        meeting.hooks.pass_on_status = [path, may_lead](const JobStatus& status) {
            return (!may_lead && read_status_file(*path)) || write_status_file(*path, status);
        };
        return meeting;
    }

    Layout foresee_layout(const Offer& own) const override {
        return own_layout(spec_, role, environment_, own);
    }

    bootstrap::Options backend_;
};

}  // namespace

std::unique_ptr<StartMethod> start_as_slurm_task(const JobSpec& spec, const Surroundings& here) {
    if (here.relayed) return std::make_unique<SlurmTask>(spec, here);
    const bool uses_slurm = why_not_slurm(spec.rendezvous, spec.placement, here.environment).empty();
    if (!uses_slurm || !in_step(here.environment) || spec.start.overlaps_steps || in_interactive_shell(here))
        return nullptr;
    if (!spec.layout.hosts.empty())
        throw Error("hosts were listed, but srun has chosen this step's; give them to srun --nodelist");
    return std::make_unique<SlurmTask>(spec, here);
}

}  // namespace rankrun::launcher
