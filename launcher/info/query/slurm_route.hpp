// The way to a job from a login node: a relay, as a small step that overlaps the job's own on their first
// nodes.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::info {

struct SlurmRoutes {
    struct Route {
        std::vector<std::string> command;
        std::string far_end;
        std::vector<Route> others;  ///< to more nodes of its step, in case the job has lost the first
    };
    std::vector<Route> routes;
    os::Environment environment;  ///< for the commands
    std::string
        plain_id;  ///< `wanted`, with an array task's or a component's own number in place of 12_3 or 12+1
    std::vector<std::string> notes;
};

/// To the Slurm job or step that `wanted` names; to all of the user's if it is no such name. None without
/// Slurm.
SlurmRoutes routes_through_slurm(const std::string& wanted, const os::Environment& environment);

}  // namespace rankrun::info
