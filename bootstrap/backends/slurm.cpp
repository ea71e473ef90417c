// The slurm backend. It delegates to the pmix backend if the step has a PMIx server. Otherwise it uses the
// file backend in the user's home folder, the one place that the nodes of nearly every cluster share.

#include <fmt/core.h>
#include <algorithm>
#include <cctype>

#include "backends/backends.hpp"

namespace rankrun::bootstrap {

bool has_pmix_of_step(const os::Environment& environment) {
    return environment.text("PMIX_NAMESPACE") == fmt::format("slurm.pmix.{}.{}",
                                                             environment.text("SLURM_JOB_ID"),
                                                             environment.text("SLURM_STEP_ID"));
}

Choice offer_slurm(const Situation& situation) {
    const os::Environment& environment = situation.environment;
    const auto task = place_in_step(environment, situation.process);
    if (!task) return decline("this process is not a task of a Slurm step; start it with srun");
    if (!situation.forced && situation.required_place("slurm").identity.size != task->identity.size) {
        return decline("a launcher inside the step started this process");
    }
    if (task->identity.size == 1) return {"single", "the Slurm step has one task", task};
    if (has_pmix_of_step(environment) && situation.process.pmix_failure.empty()) {
        return {"pmix", "the Slurm step has a PMIx server", task};
    }

    std::string home = environment.text("HOME");
    if (home.empty()) home = situation.process.home;
    if (home.empty()) {
        throw Error(
            "the Slurm step has no PMIx server and the user no home folder; use srun --mpi=pmix, or set "
            "HOME to a folder that all nodes share");
    }
    // Include the cluster's name: clusters that share home folders can have the same job ids.
    std::string cluster = environment.get("SLURM_CLUSTER_NAME").value_or("slurm");
    std::replace_if(
        cluster.begin(), cluster.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    return {.backend = "file",
            .reason = "the Slurm step has no PMIx server",
            .place = task,
            .directory = fmt::format("{}/.rankrun/{}-{}", home, cluster, task->job),
            .own_levels = 2};
}

}  // namespace rankrun::bootstrap
