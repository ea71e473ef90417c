// The Slurm step that this process really runs in. Variables cannot tell: sbatch and salloc hand all of the
// submitter's to the new job, those of its step included.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "os/environment.hpp"

namespace rankrun::os {

struct EnclosingStep {
    long long job = 0;
    std::string
        step;  ///< a number, "batch", "interactive" or "extern"; "3+1" for a part of a heterogeneous step

    /// From the title of the slurmstepd above this process, or where that is hidden, from its cgroup.
    static std::optional<EnclosingStep> find();
    /// "slurmstepd: [12.batch]"
    static std::optional<EnclosingStep> from_title(std::string_view title);
    /// The text of /proc/PID/cgroup, with a path such as ".../job_12/step_batch/user/task_0".
    static std::optional<EnclosingStep> from_cgroups(std::string_view cgroups);

    /// Whether it is part of the job that the variables name.
    bool is_in_job(const Environment& environment) const;
    /// Whether it is the step that they name.
    bool is_named_by(const Environment& environment) const;
};

}  // namespace rankrun::os
