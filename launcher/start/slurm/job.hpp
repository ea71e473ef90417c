// What a Slurm job requested and what it holds, read from the controller's record of the job. Slurm's
// environment variables are only a fallback: they omit much, differ between versions, and may be left over
// from the job that submitted this one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

struct HeldNode {
    std::string name;
    int cpus = 0, gpus = 0;
    int tasks = 1;  ///< how many tasks a plain srun would start here
    /// The CPUs requested for all of those tasks with --cpus-per-task or --cpus-per-gpu; 0 if neither was
    /// given.
    int asked_cpus = 0;
    std::string gpu_indices;  ///< "0-1,3"; empty where Slurm only counts GPUs
};

/// A job has one part, unless it is heterogeneous.
struct JobPart {
    std::string id, node_list;
    std::vector<HeldNode> nodes;
    bool counts_tasks = false;                              ///< the job requested a number of tasks
    std::map<std::string, std::string, std::less<>> facts;  ///< the record's fields, such as MinMemoryCPU

    std::string fact(std::string_view key) const;
    /// This happens only under --exclusive. Slurm then refuses most steps that request those GPUs.
    bool has_gpus_on_only_some_nodes() const;
};

struct SlurmJob {
    std::vector<JobPart> parts;
    bool on_record = false;  ///< if false, the job is described from the variables, and its GPUs are unknown

    /// `record` is the output of `scontrol --details show job`, or "" if that failed.
    static SlurmJob describe(const os::Environment& environment, const std::string& record);

    const HeldNode* node(std::string_view name) const;
};

/// Returns the Slurm variable `name` for one part of a heterogeneous job, or its plain value in any other
/// job.
std::string part_variable(const os::Environment& environment, const std::string& name, std::size_t part);

/// Returns the count at the end of a request such as "a100:2" or "gres/gpu=2"; 0 if there is none.
int requested_count(std::string_view request);

// Returns the single argument that rankrun passes to the launchers that it starts through srun. The argument
// says what the allocation holds on each node. `part` must include every node that a launcher may run on.
std::string relayed_argument(const JobPart& part);

/// If `arguments` is a single argument from relayed_argument(), returns what it says about the node `name`.
std::optional<HeldNode> read_relayed(const std::vector<std::string>& arguments, const std::string& name);

}  // namespace rankrun::launcher
