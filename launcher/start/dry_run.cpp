#include "start/dry_run.hpp"

#include <algorithm>

#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "ranks/dialect_variables.hpp"
#include "ranks/rank_words.hpp"
#include "ranks/variables.hpp"
#include "start/slurm/planning_step.hpp"
#include "start/slurm/step.hpp"
#include "start/surroundings.hpp"

namespace rankrun::launcher {
namespace {

// The variables that rankrun decides, with the values that the rank would see, and those given with -x.
std::map<std::string, std::string> shown_variables(const RankWords& words, const App& app,
                                                   const os::Environment& user) {
    Assignment assignment =
        assign_rank(words.launch, words.seat, words.seat.index_of(words.rank), words.plan, user);
    assign_as_dialect(assignment, words.spec, words.launch, app);
    os::Environment all = combine(user, assignment);
    words.fill_settings(app, all, assignment.identity);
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
    return lay_out_without_spares(spec, offers);
}

}  // namespace

void ShownPlan::add(const ShownPlan& more) {
    const auto added = ranks.insert(ranks.end(), more.ranks.begin(), more.ranks.end());
    const auto by_rank = [](const auto& a, const auto& b) { return a.rank < b.rank; };
    if (added != ranks.begin() && added != ranks.end() && by_rank(*added, added[-1]))
        std::inplace_merge(ranks.begin(), added, ranks.end(), by_rank);
    for (const std::string& warning : more.warnings) {
        if (std::count(warnings.begin(), warnings.end(), warning) == 0) warnings.push_back(warning);
    }
    if (note.empty()) note = more.note;
    if (error.empty()) error = more.error;
}

void ShownPlan::say_warnings(const JobSpec& spec) const {
    say_notices(spec, warnings);
    if (!spec.json) say_notices(spec, {note});
}

ShownPlan plan_of_seat(const JobSpec& spec, const Role& role, const os::Environment& inherited,
                       Placer& placer, const Launch& launch, const Seat& seat) {
    const placement::Plan plan = placer.place(seat, launch.layout);
    ShownPlan shown{.warnings = plan.warnings, .note = plan.note};
    for (int index = 0; index < seat.ranks; ++index) {
        const RankWords words{spec, launch, seat, seat.rank_at(index),
                              plan.ranks.at(static_cast<std::size_t>(index))};
        info::RankCommand command{spec.app_of(words.rank)};
        const App& app = spec.apps[command.app];
        if (spec.apps.size() > 1) command.program = app.command.at(0);
        command.words = words.command(app);
        if (spec.json)
            command.variables =
                shown_variables(words, app, user_environment(inherited, app, role.mode != Mode::passthrough));
        shown.ranks.push_back(info::planned_rank(seat, index, words.plan, command));
    }
    return shown;
}

std::string dry_run(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    if (context.relayed) return plan_as_launcher_of_step(spec, context, inherited);
    say_notices(spec, context.warnings);
    if (context.mode == Mode::allocation) return dry_run_in_allocation(spec, context, inherited);

    Placer placer(spec, context, inherited, gpus_allowed_by_slurm(inherited));
    const Launch launch{.layout = layout_seen_here(spec, context, inherited, placer.offer())};
    ShownPlan shown;
    for (const Seat& seat : launch.layout.seats)
        shown.add(plan_of_seat(spec, context, inherited, placer, launch, seat));
    shown.say_warnings(spec);
    return spec.json ? info::plan_json(shown.ranks, shown.note) : info::plan_table(shown.ranks);
}

}  // namespace rankrun::launcher
