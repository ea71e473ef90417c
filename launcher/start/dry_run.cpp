#include "start/dry_run.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "job/world.hpp"
#include "ranks/environment.hpp"
#include "ranks/rank_arguments.hpp"

namespace rankrun::launcher {
namespace {

// Returns the variables that rankrun sets and those given with -x, with the values that the rank would see.
std::map<std::string, std::string> shown_variables(const JobSpec& spec, const RankArguments& arguments,
                                                   const App& app, const os::Environment& user,
                                                   bool is_in_world) {
    const Variables variables = rank_variables(arguments, spec.variables, spec.apps, user);
    os::Environment all = combine(user, variables, arguments, app);
    if (!is_in_world) set_apart(all);
    std::map<std::string, std::string> shown;
    for (const auto& [name, value] : all.entries()) {
        if (variables.identity.has(name) || variables.defaults.has(name)) shown[name] = value;
    }
    for (const Setting& setting : app.settings) {
        if (all.has(setting.name)) shown[setting.name] = all.text(setting.name);
    }
    // A dry run has not chosen a job id.
    for (const char* const name : {"RANKRUN_JOB_ID", kRunIdVariable}) shown.erase(name);
    return shown;
}

std::string visibility_text(const App& app) {
    const std::string& reason = app.traits.pytorch_reason;
    return fmt::format("--gpu-visibility is {} for {}, since {}", reason.empty() ? "own" : "all",
                       printable(app.command.empty() ? "the ranks" : app.command[0]),
                       reason.empty() ? "there is no sign of PyTorch" : printable(reason));
}

}  // namespace

void ShownPlan::add(const ShownPlan& more) {
    const auto added = ranks.insert(ranks.end(), more.ranks.begin(), more.ranks.end());
    const auto by_rank = [](const auto& a, const auto& b) { return a.rank < b.rank; };
    if (added != ranks.begin() && added != ranks.end() && by_rank(*added, added[-1]))
        std::inplace_merge(ranks.begin(), added, ranks.end(), by_rank);
    for (const std::string& warning : more.warnings) {
        if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    }
    if (note.empty()) note = more.note;
    if (error.empty()) error = more.error;
}

void ShownPlan::say_warnings(const JobSpec& spec) const {
    say_notices(spec.verbosity, warnings);
    if (!spec.start.json) say_notices(spec.verbosity, {note});
}

ShownPlan plan_of_node(const JobSpec& spec, const Role& role, const os::Environment& inherited,
                       Placer& placer, const Launch& launch, const NodeAssignment& node) {
    const placement::Plan plan = placer.place(node, launch.layout);
    ShownPlan shown{.warnings = plan.warnings, .note = plan.note};
    const World world(spec.apps, launch, node);
    for (int index = 0; index < node.ranks; ++index) {
        const int rank = node.rank_at(index);
        const RankArguments arguments{spec.program,
                                      world.launch_for(rank),
                                      world.node_for(rank),
                                      rank,
                                      plan.ranks.at(static_cast<std::size_t>(index)),
                                      world.launch().layout.ranks};
        info::RankCommand command{spec.app_of(arguments.rank)};
        const App& app = spec.apps[command.app];
        if (spec.apps.size() > 1) command.program = app.command.at(0);
        command.argv = arguments.command(app);
        if (spec.start.json)
            command.variables = shown_variables(
                spec, arguments, app, user_environment(inherited, app, role.forks), world.holds(rank));
        shown.ranks.push_back(info::planned_rank(node, index, arguments.plan, command));
        if (!spec.start.json && !arguments.plan.gpus.empty() && placer.has_visibility_to_guess())
            shown.add({.warnings = {visibility_text(app)}});
    }
    return shown;
}

}  // namespace rankrun::launcher
