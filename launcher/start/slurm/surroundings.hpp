// What Slurm's variables, and Slurm itself, say about this process. No file outside start/slurm reads them.
#pragma once

#include "job/options.hpp"
#include "job/role.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// Carries the job's name past rankrun's own srun, which gives its tasks the step's name.
constexpr const char* kJobNameVariable = "RANKRUN_SLURM_JOB_NAME";

/// Where this process finds itself. The start method is chosen from this and the job alone.
struct Surroundings {
    os::Environment environment;  ///< without the variables of a step that this process is no part of
    int pid = 0;
    bool has_terminal = false;
    int cpus = 0;                     ///< how many this process may run on
    std::optional<HeldNode> relayed;  ///< set if rankrun's own srun started this process

    // These take time, so they are called only where the answer matters.
    std::function<std::string()> job_record;  ///< for SlurmJob::describe()
    /// Whether the command's MPI would find no PMI that it can use in this step.
    std::function<bool(const std::vector<std::string>& command)> lacks_pmi;
};

/// `arguments` are this process's, after its name.
Surroundings current_surroundings(const std::vector<std::string>& arguments = {});

/// Why the job does not use Slurm; empty if it does.
std::string why_not_slurm(const RendezvousOptions& rendezvous, const PlacementOptions& placement,
                          const os::Environment& environment);
bool in_step(const os::Environment& environment);
/// Whether this runs in a shell that `srun --pty` started, and so is not the step's task itself.
bool in_interactive_shell(const Surroundings& here);
/// "JOB.STEP", with either part empty where Slurm sets none.
std::string step_name(const os::Environment& environment);

/// `environment` must outlive the result. Unless it `describes_ranks`, Slurm's variables reach them
/// unchanged.
Scheduler describe_slurm(const os::Environment& environment, bool describes_ranks);
/// Adds a warning if Slurm would end the whole step when one rank runs out of memory.
void warn_of_oom_kill(Role& role, const FailureRules& failure, const os::Environment& environment);

/// --requeue-on: has Slurm run this batch job again, or says why it cannot. `code` is what the job ended
/// with.
void requeue_job(int code, const os::Environment& environment);

}  // namespace rankrun::launcher
