// What a Slurm job asked for and holds, from the controller's record of it. Variables will not do: they omit
// much, differ between versions, and may be left over from the job that submitted this one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

struct HeldNode {
    std::string name;
    int cpus = 0, gpus = 0;
    int tasks = 1;       ///< that a plain srun would start here
    int asked_cpus = 0;  ///< for all of those, by --cpus-per-task or --cpus-per-gpu; 0 if neither was given
    std::string gpu_indices;  ///< "0-1,3"; empty where Slurm only counts GPUs
};

/// A job has one part, unless it is heterogeneous.
struct JobPart {
    std::string id, node_list;
    std::vector<HeldNode> nodes;
    bool counts_tasks = false;                              ///< it asked for a number of tasks
    std::map<std::string, std::string, std::less<>> facts;  ///< the record's, such as MinMemoryCPU

    std::string fact(std::string_view key) const;
    /// Only --exclusive gives this, and Slurm then refuses most steps that ask for those GPUs.
    bool has_gpus_on_only_some_nodes() const;
};

struct SlurmJob {
    std::vector<JobPart> parts;
    bool on_record = false;  ///< else it is what the variables say, and its GPUs are unknown

    /// `record` is what `scontrol --details show job` printed; "" if that failed.
    static SlurmJob describe(const os::Environment& environment, const std::string& record);

    const HeldNode* node(std::string_view name) const;
};

/// Of the heterogeneous job that the variables describe, this part's value of one; else the plain value.
std::string part_variable(const os::Environment& environment, const std::string& name, std::size_t part);

/// The count that ends a request such as "a100:2" or "gres/gpu=2"; 0 if there is none.
int requested_count(std::string_view request);

// What a rankrun that starts srun tells each launcher in its one argument: what the allocation holds on each
// node.

/// `part` holds all of the nodes that the launchers may land on.
std::string relayed_argument(const JobPart& part);

/// If `arguments` is one from relayed_argument(), returns the request for the node `name`.
std::optional<HeldNode> read_relayed(const std::vector<std::string>& arguments, const std::string& name);

}  // namespace rankrun::launcher
