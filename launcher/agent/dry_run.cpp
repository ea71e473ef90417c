#include "agent/dry_run.hpp"

#include <nlohmann/json.hpp>

#include "agent/placer.hpp"
#include "context/rank_environment.hpp"
#include "info/plan_view.hpp"
#include "output/messages.hpp"
#include "slurm/srun_command.hpp"
#include "slurm/step.hpp"

namespace rankrun::launcher {
namespace {

std::string srun_text(const Options& options, const Context& context, const os::Environment& inherited) {
    const SrunCommand command = srun_command(options, context, inherited, "rankrun");
    if (!options.json) return quoted(command.words) + '\n';
    const nlohmann::ordered_json plan{
        {"version", 1}, {"ranks", nlohmann::json::array()}, {"srun", command.words}};
    return plan.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

// The variables that rankrun decides, with the values that the rank would see, and those given with -x.
std::map<std::string, std::string> shown_variables(const Options& options, const os::Environment& user,
                                                   const Assignment& assignment) {
    const os::Environment all = combine(user, assignment);
    std::map<std::string, std::string> shown;
    for (const auto& [name, value] : all.entries()) {
        if (assignment.identity.has(name) || assignment.defaults.has(name)) shown[name] = value;
    }
    for (const Setting& setting : options.settings) {
        if (all.has(setting.name)) shown[setting.name] = all.text(setting.name);
    }
    for (const char* const name : {"RANKRUN_JOB_ID", "TORCHELASTIC_RUN_ID"})
        shown.erase(name);  // not chosen yet
    return shown;
}

}  // namespace

std::string dry_run(const Options& options, const Context& context, const os::Environment& inherited) {
    say_notices(options, context.warnings);
    if (context.mode == Mode::allocation) return srun_text(options, context, inherited);

    Placer placer(options, context, inherited);
    const Launch launch{.layout = own_layout(options, context, inherited, placer.offer())};
    const Seat& seat = launch.layout.seats.front();
    const placement::Plan plan = placer.place(seat);
    say_notices(options, plan.warnings);

    const info::PlanNumbering numbering{seat.first_rank, seat.node_rank, seat.first_local};
    if (!options.json) return info::plan_table(plan, numbering);
    const os::Environment user = user_environment(inherited, options, context.mode != Mode::passthrough);
    std::vector<std::map<std::string, std::string>> variables;
    for (const placement::RankPlan& rank : plan.ranks) {
        variables.push_back(shown_variables(
            options, user, assign_rank(launch, seat, static_cast<int>(variables.size()), rank)));
    }
    return info::plan_json(plan, numbering, variables);
}

}  // namespace rankrun::launcher
