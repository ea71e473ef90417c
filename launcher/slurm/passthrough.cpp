#include "slurm/passthrough.hpp"

#include <fmt/core.h>

#include "agent/placer.hpp"
#include "context/rank_environment.hpp"
#include "link/addresses.hpp"
#include "link/rendezvous.hpp"
#include "output/messages.hpp"
#include "slurm/step.hpp"
#include "supervision/spawn.hpp"

namespace rankrun::launcher {
namespace {

// Most programs have no use for MASTER_ADDR, so they are not kept waiting long, nor refused, for its sake.
void agree_on_master(Launch& launch, const Options& options, const Context& context,
                     const os::Environment& inherited, std::vector<std::string>& warnings) {
    Invitation master{.addresses = {"127.0.0.1"}};
    if (context.launcher == 0) {
        const auto addresses = own_addresses(options.interface, inherited);
        if (!addresses.empty() && (launch.layout.hosts > 1 || !options.interface.empty()))
            master.addresses = addresses;
        master.port = ReservedPort().number();
    }
    if (context.launchers > 1) {
        bootstrap::Options backend = meeting_options(options, context);
        backend.member = "task";
        if (options.startup_timeout == Options().startup_timeout) backend.timeout = std::chrono::seconds(30);
        try {
            meet(backend, master, inherited, [&master](const Invitation& first) { master = first; });
        } catch (const Error& error) {
            warnings.push_back(fmt::format(
                "MASTER_ADDR and MASTER_PORT are not set ({}); set both to skip this", error.what()));
            return;
        }
    }
    launch.master_host = master.addresses.at(0);
    launch.master_port = master.port;
}

}  // namespace

void run_passthrough(const Options& options, const Context& context, const os::Environment& inherited) {
    const os::Environment user = user_environment(inherited, options, false);
    Placer placer(options, inherited);
    Launch launch{.layout = own_layout(options, context, inherited, placer.offer(context.launcher)),
                  .job_id = step_name(inherited)};
    const Seat& seat = launch.layout.seats.front();

    std::vector<std::string> warnings = context.warnings;
    if (!user.has("MASTER_ADDR") || !user.has("MASTER_PORT"))
        agree_on_master(launch, options, context, inherited, warnings);
    // After the exchange, so that an error on one task does not keep the others waiting in it.
    const Program program(options.command, user);
    const placement::Plan plan = placer.place(seat);
    const placement::RankPlan& mine = plan.ranks.front();
    const Assignment assignment = assign_rank(launch, seat, 0, mine);
    const placement::Binding binding(mine);
    const std::string refusal = judge_binding(binding, binding.apply(), seat.first_rank, options);

    if (context.launcher == 0) {
        for (const auto& list : {warnings, hidden_gpu_warning(inherited),
                                 ineffective_settings(options, inherited, assignment)}) {
            for (const std::string& warning : list) say(warning);
        }
    }
    for (const std::string& warning : plan.warnings) say(warning);
    say(refusal);
    if (options.verbose) {
        say(fmt::format("passthrough: rank {} on {} has GPU [{}] and CPUs {}", seat.first_rank, seat.host,
                        gpu_text(mine), mine.cpus.text()));
    }
    program.exec(combine(user, assignment));
}

}  // namespace rankrun::launcher
