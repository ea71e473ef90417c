#include "slurm/passthrough.hpp"

#include <fmt/core.h>

#include "agent/placer.hpp"
#include "context/rank_environment.hpp"
#include "output/messages.hpp"
#include "slurm/step.hpp"
#include "supervision/program.hpp"

namespace rankrun::launcher {

void run_passthrough(const Options& options, const Context& context, const os::Environment& inherited) {
    const os::Environment user = user_environment(inherited, options, false);
    Placer placer(options, inherited);
    const os::Endpoint master = step_master(inherited);
    const Launch launch{.layout = own_layout(options, context, inherited, placer.offer(context.launcher)),
                        .job_id = step_name(inherited),
                        .master_host = master.host,
                        .master_port = master.port};
    const Seat& seat = launch.layout.seats.front();

    const Program program(options.command, user);
    const placement::Plan plan = placer.place(seat);
    const placement::RankPlan& mine = plan.ranks.front();
    const Assignment assignment = assign_rank(launch, seat, 0, mine);
    const placement::Binding binding(mine);
    const std::string refusal = judge_binding(binding, binding.apply(), seat.first_rank, options);

    if (context.launcher == 0) {
        for (const auto& list : {context.warnings, hidden_gpu_warning(inherited),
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
