// Where rankrun finds itself, and so what it does: a pure function of the job and the surroundings.
#pragma once

#include <functional>

#include "job/role.hpp"
#include "job/spec.hpp"
#include "os/environment.hpp"
#include "start/slurm/node_choice.hpp"

namespace rankrun::launcher {

struct Surroundings {
    os::Environment environment;  ///< without another job's step
    int pid = 0;
    bool has_terminal = false;
    int cpus = 0;                     ///< how many this process may run on
    std::optional<HeldNode> relayed;  ///< set if rankrun's own srun started this process

    // These cost time, so they are asked only where the answer matters.
    std::function<std::string()> job_record;  ///< for SlurmJob::describe()
    /// Whether the command's MPI would find no PMI that it can use in this step.
    std::function<bool(const std::vector<std::string>& command)> lacks_pmi;
};

struct Context : Role {
    std::string why;
    std::string backend;         ///< how the launchers meet; empty if there is one
    std::string folder;          ///< where, for the file backend; empty for the environment's
    std::string job;             ///< the step's name, which keeps steps that meet in one place apart
    bool overlap = false;        ///< another step holds the allocation's CPUs
    SlurmJob allocation;         ///< in that mode
    std::vector<StepPart> step;  ///< and its nodes that get a launcher
    std::vector<Host> hosts;     ///< one for each launcher that ssh is to start
};

/// Throws Error if the job makes no sense here.
Context find_context(const JobSpec& spec, const Surroundings& here);

const char* mode_name(Mode mode);

}  // namespace rankrun::launcher
