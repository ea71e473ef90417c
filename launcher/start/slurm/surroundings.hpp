// What Slurm's variables and commands say about this process. The agent and the layers below it learn about
// Slurm only through the Scheduler that describe_slurm() returns.
#pragma once

#include "job/options.hpp"
#include "job/role.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// Carries the job's name through rankrun's own srun, which sets SLURM_JOB_NAME to the step's name.
constexpr const char* kJobNameVariable = "RANKRUN_SLURM_JOB_NAME";

/// The context in which this process runs. The start method is chosen from this and the JobSpec alone.
struct Surroundings {
    os::Environment environment;  ///< without the variables of a step that this process is not part of
    int pid = 0;
    bool has_terminal = false;
    int cpus = 0;                     ///< how many CPUs this process may run on
    std::optional<HeldNode> relayed;  ///< set if rankrun's own srun started this process

    std::function<std::string()> job_record;  ///< for SlurmJob::describe(); it is slow
};

/// `arguments` are this process's arguments, without the program name.
Surroundings current_surroundings(const std::vector<std::string>& arguments = {});

/// Returns the reason why the job does not use Slurm, or "" if it does.
std::string why_not_slurm(const RendezvousOptions& rendezvous, const PlacementOptions& placement,
                          const os::Environment& environment);
bool in_step(const os::Environment& environment);
/// Whether this process runs in a shell that `srun --pty` started, and so is not the step's task itself.
bool in_interactive_shell(const Surroundings& here);
/// Whether this process is a task of an srun that the user started, and is to act as one.
bool is_users_task(const Surroundings& here, const RendezvousOptions& rendezvous,
                   const PlacementOptions& placement, const StartOptions& start);
/// Returns "JOB.STEP". Either part is empty if Slurm has not set it.
std::string step_name(const os::Environment& environment);

/// `environment` must outlive the result. If `describes_ranks` is set, Slurm's variables are rewritten to
/// describe each rank. Otherwise the ranks get them unchanged.
Scheduler describe_slurm(const os::Environment& environment, bool describes_ranks);
/// Adds a warning if Slurm would end the whole step when one rank runs out of memory.
void warn_of_oom_kill(Role& role, const FailureRules& failure, const os::Environment& environment);

}  // namespace rankrun::launcher
