#include "start/dry_run.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "ranks/dialect_variables.hpp"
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

// Listed hosts are taken to be like this one. Of other launchers, only this one's seat is shown.
Layout layout_seen_here(const JobSpec& spec, const Context& context, const os::Environment& inherited,
                        const Offer& own) {
    if (context.mode == Mode::local) return lay_out_job(spec, {own});
    if (context.mode != Mode::ssh) return own_layout(spec, context, inherited, own);
    std::vector<Offer> offers;
    for (const Host& host : context.hosts) {
        Offer& offer = offers.emplace_back(own);
        offer.launcher = static_cast<int>(offers.size()) - 1;
        offer.host = offer.host_id = offer.listed_as = host.name;
    }
    return lay_out_job(spec, offers);
}

}  // namespace

std::string dry_run(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    say_notices(spec, context.warnings);
    if (context.mode == Mode::allocation) return srun_text(spec, context, inherited);

    Placer placer(spec, context, inherited, gpus_allowed_by_slurm(inherited));
    const Launch launch{.layout = layout_seen_here(spec, context, inherited, placer.offer())};
    std::vector<info::PlannedRank> ranks;
    std::vector<std::string> warnings;
    for (const Seat& seat : launch.layout.seats) {
        const placement::Plan plan = placer.place(seat, launch.layout);
        if (warnings.empty()) warnings = plan.warnings;
        for (info::PlannedRank& rank : info::ranks_of(plan, seat)) {
            if (spec.json) {
                const App& app = spec.apps[spec.app_of(rank.rank)];
                const os::Environment user =
                    user_environment(inherited, app, context.mode != Mode::passthrough);
                Assignment assignment = assign_rank(launch, seat, seat.index_of(rank.rank), rank.plan, user);
                assign_as_dialect(assignment, spec, launch, app);
                rank.variables = shown_variables(app, user, assignment);
            }
            ranks.push_back(std::move(rank));
        }
    }
    say_notices(spec, warnings);
    std::sort(ranks.begin(), ranks.end(), [](const auto& a, const auto& b) { return a.rank < b.rank; });
    return spec.json ? info::plan_json(ranks, spec.apps) : info::plan_table(ranks, spec.apps);
}

}  // namespace rankrun::launcher
