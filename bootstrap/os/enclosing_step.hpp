// Finds the Slurm step that this process really runs in. The environment is not reliable for that: sbatch and
// salloc copy all of the submitter's variables into the new job, including those of the submitter's step.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "os/environment.hpp"

namespace rankrun::os {

struct EnclosingStep {
    long long job = 0;
    /// A number, "batch", "interactive" or "extern"; "3+1" for a component of a heterogeneous step.
    std::string step;

    /// Reads the step from the process title of the slurmstepd among this process's ancestors. If none is
    /// visible, reads it from this process's cgroup.
    static std::optional<EnclosingStep> find();
    /// Parses a process title such as "slurmstepd: [12.batch]".
    static std::optional<EnclosingStep> from_title(std::string_view title);
    /// Parses the text of /proc/PID/cgroup, which has a path such as ".../job_12/step_batch/user/task_0".
    static std::optional<EnclosingStep> from_cgroups(std::string_view cgroups);

    /// Returns whether this step belongs to the job that SLURM_JOB_ID names.
    bool is_in_job(const Environment& environment) const;
    /// Returns whether the SLURM_STEP_* variables can describe this step: it belongs to their job, and is
    /// neither the batch nor the extern step.
    bool is_named_by(const Environment& environment) const;
};

}  // namespace rankrun::os
