// Computes one rank's command, -x values and output folder, applying --wrap and --expand.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/options.hpp"
#include "job/orders.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

/// In a dry run, a placeholder is left unfilled if only a real launch chooses its value.
struct RankArguments {
    const ProgramOptions& options;
    const Launch& launch;
    const NodeAssignment& node;
    int rank = 0;
    const placement::RankPlan& plan;
    int world_size =
        launch.layout.ranks;  ///< less than that for a sidecar, whose `launch` is the whole job's

    /// Whether the rank's command may differ from its app's command.
    bool has_own_command() const {
        return expands() || fills_local_rank() || options.wraps({launch.job, rank});
    }
    std::vector<std::string> command(const App& app) const;
    /// Returns the app with this rank's own command, to pass to Program::of_app(). `plain` is the program
    /// that the rank would run without --wrap and --expand.
    App own_app(const App& app, const Program& plain) const;
    /// Returns a warning for each placeholder that is used but is empty for this rank.
    std::vector<std::string> warnings(const App& app) const;

    int local_rank() const { return node.first_local + node.index_of(rank); }
    bool expands() const { return options.expands && launch.job == 0; }
    bool fills_local_rank() const { return options.fills_local_rank && launch.job == 0; }
    std::string value_of(std::string_view name) const;
    std::string filled(std::string_view text) const;
};

/// Finds an app's program. A missing program is no error under --wrap, because the wrapper may run it
/// somewhere else, such as in a container. The same holds if --expand has yet to fill in the program's name.
Program find_program(const ProgramOptions& options, const App& app, const os::Environment& user);

}  // namespace rankrun::launcher
