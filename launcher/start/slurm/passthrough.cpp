// The start method for --passthrough. A task of srun selects its GPU, binds to its cores, and then execs the
// program. The tasks never meet, so each derives what they must agree on from Slurm's variables.
#include <fmt/core.h>

#include "inspect/backtrace.hpp"
#include "io/console.hpp"
#include "link/addresses.hpp"
#include "link/ports.hpp"
#include "ranks/container.hpp"
#include "ranks/environment.hpp"
#include "ranks/placer.hpp"
#include "start/method.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/visibility_watch.hpp"

namespace rankrun::launcher {
namespace {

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
            "without --passthrough, rankrun picks a free one",
            port, spec.rendezvous.port_range.option(), host_name());
        if (role.launchers == 1) throw Error(message);
        say(message);
        ask_slurm({"scancel", step_name(environment)}, environment);
        throw Error("the step cannot run without that port");
    }
}

class Passthrough : public StartMethod {
public:
    Passthrough(const JobSpec& spec, const Surroundings& here)
        : StartMethod(
              spec, here.environment, "passthrough",
              spec.start.passthrough ? "--passthrough was given" : "this is the only task of srun --pty") {
        if (const std::string option = option_for_launchers(spec, spec.start, spec.rendezvous);
            !option.empty())
            throw Error(
                fmt::format("{} needs a launcher, and --passthrough leaves none; give one of them", option));
        read_task(role, spec, environment_);
        role.forks = false;
        role.default_ranks = 1;
    }

    bool uses(std::string_view option) const override { return option == "--passthrough"; }
    int run() override;

private:
    Layout foresee_layout(const Offer& own) const override {
        return own_layout(spec_, role, environment_, own);
    }
};

int Passthrough::run() {
    Placer placer(spec_.apps, spec_.layout, spec_.placement, role, environment_);
    const Offer offer = placer.offer();
    const os::Endpoint master = step_master(environment_);
    const std::uint16_t port = spec_.rendezvous.port_range.empty()
                                   ? master.port
                                   : step_port_in(spec_.rendezvous.port_range, environment_);
    const Launch launch{.layout = own_layout(spec_, role, environment_, offer),
                        .job_id = step_name(environment_),
                        .endpoints = {.master_host = master.host, .master_port = port}};
    const NodeAssignment& node = launch.layout.nodes.front();

    const App& app = spec_.apps[spec_.app_of(node.first_rank)];
    const os::Environment user = user_environment(environment_, app, false);
    const Program program(app.command, user);
    std::optional<ReservedPort> reserved;
    if (!spec_.rendezvous.port_range.empty() && role.launcher == 0 && !user.has("MASTER_PORT")) {
        reserved = reserve_master_port(port, spec_, role, environment_);
        reserved->keep_across_exec();
    }
    const placement::Plan plan = placer.place(node, launch.layout);
    const placement::RankPlan& mine = plan.ranks.front();
    Variables variables = rank_variables({spec_.program, launch, node, node.first_rank, mine},
                                         spec_.variables, spec_.apps, user);
    const Networks networks = launch.layout.hosts > 1
                                  ? judge_networks(own_interfaces(), {}, role.scheduler.submit_address)
                                  : Networks();
    add_network_variables(variables, networks, second_port_of_step(master.port), user);
    const placement::Binding binding(mine);
    const std::string refusal = judge_binding(binding, binding.apply(), node.first_rank, spec_.placement);

    if (role.launcher == 0) {
        say_notices(spec_.verbosity, role.warnings);
        if (!placer.sees_other_gpus()) say_notices(spec_.verbosity, role.scheduler.hidden_gpu_warnings);
        say_notices(spec_.verbosity, ineffective_settings(app, environment_, variables));
        if (offer.gpu_slots > node.gpu_total && !spec_.placement.gpus && !spec_.placement.gpus_per_rank)
            say_notices(spec_.verbosity, {unused_gpus_text(offer.gpu_slots, node.gpu_total, offer.host)});
        say_notices(spec_.verbosity, master_warning(user.get("MASTER_ADDR").value_or(master.host), user));
    }
    say_notices(spec_.verbosity, plan.warnings);
    say_notices(spec_.verbosity, {plan.note, refusal});
    if (spec_.verbosity.verbose) {
        say(fmt::format("passthrough: rank {} on {} has GPU [{}] and CPUs {}", node.first_rank, node.host,
                        gpu_text(mine), mine.cpus.text()));
    }
    placer.close_driver();  // the program must not inherit a child
    if (const auto guess = placer.guess_for(0)) {
        start_visibility_watch({node.first_rank, ::getpid(), *guess, gpu_numbers(mine)}, placer.gpus(),
                               environment_);
    }
    if (role.scheduler.describe_rank) variables.identity.erase(kRunIdVariable);
    os::Environment environment = combine(user, variables);
    if (spec_.variables.backtraces) preload_crash_handler(environment);
    pass_into_container(environment, app.traits, user, variables, role.scheduler, "", "");
    program.exec(environment);
}

}  // namespace

std::unique_ptr<StartMethod> start_in_passthrough(const JobSpec& spec, const Surroundings& here) {
    // A lone program on a terminal, such as a shell, needs to own that terminal.
    const bool is_interactive = here.has_terminal && here.environment.has("SLURM_PTY_PORT") &&
                                here.environment.number("SLURM_STEP_NUM_TASKS") == 1 &&
                                option_for_launchers(spec, spec.start, spec.rendezvous).empty();
    if (!(spec.start.passthrough || is_interactive) ||
        !is_users_task(here, spec.rendezvous, spec.placement, spec.start))
        return nullptr;
    return std::make_unique<Passthrough>(spec, here);
}

}  // namespace rankrun::launcher
