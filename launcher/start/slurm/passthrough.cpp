#include "start/slurm/passthrough.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "link/addresses.hpp"
#include "link/ports.hpp"
#include "ranks/network_settings.hpp"
#include "ranks/placer.hpp"
#include "ranks/program.hpp"
#include "ranks/variables.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/step.hpp"
#include "start/surroundings.hpp"

namespace rankrun::launcher {
namespace {

bool names_this_host(const std::string& name, const os::Environment& environment, bool alone) {
    if (name == host_name() || name == environment.text("SLURMD_NODENAME") || (alone && name == "127.0.0.1"))
        return true;
    try {
        const std::vector<std::string> own = own_addresses("", environment), named = os::resolve(name);
        return std::any_of(named.begin(), named.end(), [&](const std::string& address) {
            return os::is_loopback(address) ? alone : std::count(own.begin(), own.end(), address) > 0;
        });
    } catch (const Error&) {
        return false;
    }
}

// What only task 0 says, for all of them.
std::vector<std::string> step_notices(const JobSpec& spec, const os::Environment& user, const Offer& offer,
                                      const Launch& launch) {
    std::vector<std::string> notices;
    const int ranks = launch.layout.seats.front().gpu_total;
    if (offer.gpu_slots > ranks && !spec.gpus && !spec.gpus_per_rank) {
        notices.push_back(
            fmt::format("each task is one rank with one GPU, which leaves {} of {} unused on {}; "
                        "-n gpu starts a rank for each, and --gpus-per-rank gives a rank several",
                        offer.gpu_slots - ranks, offer.gpu_slots, offer.host));
    }
    const std::string master = user.get("MASTER_ADDR").value_or(launch.rendezvous.master_host);
    if (!names_this_host(master, user, launch.layout.hosts == 1)) {
        notices.push_back(fmt::format("MASTER_ADDR is {}, but rank 0 is on {}; {}", master, offer.host,
                                      user.has("MASTER_ADDR") ? "unset it, and rankrun sets it"
                                                              : "with -n 1 rankrun can find that out"));
    }
    return notices;
}

// In a small range, two steps may well derive the same port, and the tasks cannot agree on another. The
// others have become the program by now, and would join whatever listens there, so the whole step is ended.
ReservedPort reserve_master_port(std::uint16_t port, const JobSpec& spec, const Context& context,
                                 const os::Environment& environment) {
    try {
        return ReservedPort(PortRange{port, port});
    } catch (const Error&) {
        const std::string message = fmt::format(
            "port {}, which this step derives from {} as its MASTER_PORT, is in use on {}; "
            "add -n 1, and rankrun picks a free one",
            port, spec.port_range.option(), host_name());
        if (context.launchers == 1) throw Error(message);
        say(message);
        ask_slurm({"scancel", step_name(environment)}, environment);
        throw Error("the step cannot run without that port");
    }
}

}  // namespace

void run_passthrough(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    Placer placer(spec, context, inherited, gpus_allowed_by_slurm(inherited));
    const Offer offer = placer.offer();
    const os::Endpoint master = step_master(inherited);
    const std::uint16_t port =
        spec.port_range.empty() ? master.port : step_port_in(spec.port_range, inherited);
    const Launch launch{.layout = own_layout(spec, context, inherited, offer),
                        .job_id = step_name(inherited),
                        .rendezvous = {.master_host = master.host, .master_port = port}};
    const Seat& seat = launch.layout.seats.front();

    const App& app = spec.apps[spec.app_of(seat.first_rank)];
    const os::Environment user = user_environment(inherited, app, false);
    const Program program(app.command, user);
    std::optional<ReservedPort> reserved;
    if (!spec.port_range.empty() && context.launcher == 0 && !user.has("MASTER_PORT")) {
        reserved = reserve_master_port(port, spec, context, inherited);
        reserved->keep_across_exec();
    }
    const placement::Plan plan = placer.place(seat, launch.layout);
    const placement::RankPlan& mine = plan.ranks.front();
    Assignment assignment = assign_rank(launch, seat, 0, mine, user);
    assign_nccl_port(assignment, second_port_of_step(master.port));
    if (launch.layout.hosts > 1) {
        const Networks networks =
            judge_networks(own_interfaces(), {}, inherited.text("SLURM_LAUNCH_NODE_IPADDR"));
        keep_off_dead_ends(assignment.defaults, networks, user);
    }
    const placement::Binding binding(mine);
    const std::string refusal = judge_binding(binding, binding.apply(), seat.first_rank, spec);

    if (context.launcher == 0) {
        say_notices(spec, context.warnings);
        if (!placer.sees_other_gpus()) say_notices(spec, hidden_gpu_warning(inherited));
        say_notices(spec, ineffective_settings(app, inherited, assignment));
        say_notices(spec, step_notices(spec, user, offer, launch));
    }
    say_notices(spec, plan.warnings);
    say_notices(spec, {plan.note, refusal});
    if (spec.verbose) {
        say(fmt::format("passthrough: rank {} on {} has GPU [{}] and CPUs {}", seat.first_rank, seat.host,
                        gpu_text(mine), mine.cpus.text()));
    }
    program.exec(combine(user, assignment));
}

}  // namespace rankrun::launcher
