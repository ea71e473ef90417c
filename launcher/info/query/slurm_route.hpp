// Reaches a Slurm job from a login node. Relays run as small steps that overlap the job's own steps.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::info {

/// A command that starts relays.
struct Route {
    std::vector<std::string> command;
    std::string far_end;             ///< for messages
    std::vector<std::string> nodes;  ///< Slurm's names of the nodes, each of which gets a relay
};

class SlurmRoutes {
public:
    /// Asks Slurm for the job or step that `wanted` names, or for all of the user's jobs if `wanted` is not a
    /// Slurm id. Without Slurm there are none.
    SlurmRoutes(const std::string& wanted, const os::Environment& inherited);

    /// The nodes on which a job's steps run.
    struct Nodes {
        std::set<std::string> first, others;  ///< `first` has the first node of each step
    };
    std::map<std::string, Nodes> jobs;
    os::Environment environment;  ///< the environment to run the commands in
    /// `wanted`, with an id such as 12_3 or 12+1 replaced by the array task's or component's own job number.
    std::string plain_id;
    std::string own_job;  ///< the allocation in which this process runs, if any
    std::vector<std::string> notes;

    /// Returns how many GPUs the job holds on every one of its nodes.
    int gpus_per_node(const std::string& job) const;
};

/// Returns routes that together reach all of `nodes`. Each node has a route of its own as long as there are
/// few, since a node that is down holds up its whole step. Each relay asks for `gpus` GPUs, because a cgroup
/// may hide all others.
std::vector<Route> routes_to(const std::string& job, const std::set<std::string>& nodes, int gpus = 0);

}  // namespace rankrun::info
