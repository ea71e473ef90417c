// One rank's command, -x values and output folder, under --wrap and --expand.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/options.hpp"
#include "job/orders.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

/// What is chosen only at a real launch stays a placeholder in a dry run.
struct RankArguments {
    const ProgramOptions& options;
    const Launch& launch;
    const NodeAssignment& node;
    int rank = 0;
    const placement::RankPlan& plan;

    /// Whether the rank runs anything but its app's command as it stands.
    bool has_own_command() const { return expands() || options.wraps({launch.job, rank}); }
    std::vector<std::string> command(const App& app) const;
    /// For Program::of_app(). `plain` is what it would run otherwise.
    App own_app(const App& app, const Program& plain) const;
    /// A line for each placeholder that stands for nothing here.
    std::vector<std::string> warnings(const App& app) const;

    int local_rank() const { return node.first_local + node.index_of(rank); }
    bool expands() const { return options.expands && launch.job == 0; }
    std::string value_of(std::string_view name) const;
    std::string filled(std::string_view text) const;
};

/// A wrapper may run the program somewhere else, as a container does, so then it need not be found.
Program find_program(const ProgramOptions& options, const App& app, const os::Environment& user);

}  // namespace rankrun::launcher
