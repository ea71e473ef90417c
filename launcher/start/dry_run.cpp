#include "start/dry_run.hpp"

#include <nlohmann/json.hpp>

#include "io/console.hpp"
#include "ranks/placer.hpp"
#include "ranks/plan_view.hpp"
#include "ranks/variables.hpp"
#include "start/slurm/srun_command.hpp"
#include "start/slurm/step.hpp"
#include "start/surroundings.hpp"

namespace rankrun::launcher {
namespace {

std::string srun_text(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    const SrunCommand command = srun_command(spec, context, inherited, "rankrun");
    if (!spec.json) return quoted(command.words) + '\n';
    const nlohmann::ordered_json plan{
        {"version", 1}, {"ranks", nlohmann::json::array()}, {"srun", command.words}};
    return plan.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

// The variables that rankrun decides, with the values that the rank would see, and those given with -x.
std::map<std::string, std::string> shown_variables(const App& app, const os::Environment& user,
                                                   const Assignment& assignment) {
    const os::Environment all = combine(user, assignment);
    std::map<std::string, std::string> shown;
    for (const auto& [name, value] : all.entries()) {
        if (assignment.identity.has(name) || assignment.defaults.has(name)) shown[name] = value;
    }
    for (const Setting& setting : app.settings) {
        if (all.has(setting.name)) shown[setting.name] = all.text(setting.name);
    }
    for (const char* const name : {"RANKRUN_JOB_ID", "TORCHELASTIC_RUN_ID"})
        shown.erase(name);  // not chosen yet
    return shown;
}

}  // namespace

std::string dry_run(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    say_notices(spec, context.warnings);
    if (context.mode == Mode::allocation) return srun_text(spec, context, inherited);

    Placer placer(spec, context, inherited, gpus_allowed_by_slurm(inherited));
    const Launch launch{.layout = own_layout(spec, context, inherited, placer.offer())};
    const Seat& seat = launch.layout.seats.front();
    const placement::Plan plan = placer.place(seat, launch.layout);
    say_notices(spec, plan.warnings);

    const info::PlanNumbering numbering{seat.first_rank, seat.node_rank, seat.first_local};
    if (!spec.json) return info::plan_table(plan, numbering, spec.apps);
    std::vector<std::map<std::string, std::string>> variables;
    for (const placement::RankPlan& rank : plan.ranks) {
        const auto index = static_cast<int>(variables.size());
        const App& app = spec.apps[spec.app_of(seat.first_rank + index)];
        const os::Environment user = user_environment(inherited, app, context.mode != Mode::passthrough);
        variables.push_back(shown_variables(app, user, assign_rank(launch, seat, index, rank, user)));
    }
    return info::plan_json(plan, numbering, spec.apps, variables);
}

}  // namespace rankrun::launcher
