#include "start/slurm/requeue.hpp"

#include <fmt/core.h>

#include "io/console.hpp"
#include "start/slurm/commands.hpp"

namespace rankrun::launcher {

void requeue_job(int code, const os::Environment& environment) {
    if (!environment.has("SLURM_JOB_ID")) return;
    const std::string record = job_record(environment), id = environment.text("SLURM_JOB_ID");
    const auto has = [&record](const char* fact) { return record.find(fact) != std::string::npos; };
    // Slurm would bring back even a job that its user has cancelled.
    const char* const obstacle = record.empty()             ? "scontrol does not show it"
                                 : !has("JobState=RUNNING") ? "Slurm is ending it"
                                 : has("BatchFlag=0")       ? "it is no batch job"
                                 : has(" Requeue=0")        ? "it may not be; give sbatch --requeue"
                                                            : nullptr;
    if (obstacle != nullptr) return say(fmt::format("job {} is not requeued, since {}", id, obstacle));
    say(fmt::format("requeueing job {}, since it ended with code {}", id, code));
    // An array's own id stands for all of its tasks.
    const std::string task =
        environment.has("SLURM_ARRAY_TASK_ID") && has("ArrayJobId=")
            ? environment.text("SLURM_ARRAY_JOB_ID") + '_' + environment.text("SLURM_ARRAY_TASK_ID")
            : id;
    if (!ask_slurm({"scontrol", "requeue", task}, environment) &&
        job_record(environment).find("JobState=RUNNING") != std::string::npos)
        say(fmt::format("Slurm did not requeue it; see what 'scontrol requeue {}' says", task));
}

}  // namespace rankrun::launcher
