// Reaches a Slurm job from a login node. A relay runs as a small step that overlaps the job's own steps, on
// the first node of each.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::info {

struct SlurmRoutes {
    struct Route {
        std::vector<std::string> command;
        std::string far_end;
        std::vector<Route> others;  ///< routes to more nodes of the step, in case the job has lost the first
    };
    std::vector<Route> routes;
    os::Environment environment;  ///< the environment to run the commands in
    /// `wanted`, with an id such as 12_3 or 12+1 replaced by the array task's or component's own job number.
    std::string plain_id;
    std::vector<std::string> notes;
};

/// Returns routes to the Slurm job or step that `wanted` names, or to all of the user's jobs if `wanted` is
/// not a Slurm id. Without Slurm there are no routes.
SlurmRoutes routes_through_slurm(const std::string& wanted, const os::Environment& environment);

}  // namespace rankrun::info
