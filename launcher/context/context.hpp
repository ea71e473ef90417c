// Where rankrun finds itself, and so what it does: a pure function of the options and the surroundings.
#pragma once

#include <functional>

#include "context/node_choice.hpp"
#include "options/options.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Set in forked ranks to step_name(), so that a rankrun inside one is not taken for a task of that step.
constexpr const char* kForkedInVariable = "RANKRUN_FORKED_IN";
/// Set for the launchers that rankrun's own srun starts: the file in which node 0 leaves the exit code.
constexpr const char* kStatusVariable = "RANKRUN_STATUS_FILE";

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

enum class Mode {
    local,        ///< a job on this host
    joined,       ///< one of several launchers that the user started
    hybrid,       ///< one of a step's launchers
    passthrough,  ///< a task of a step, which becomes the program
    allocation,   ///< starts srun
};

struct Context {
    Mode mode = Mode::local;
    std::string why;
    int launcher = 0, launchers = 1;
    std::string backend;   ///< how the launchers meet; empty if there is one
    std::string folder;    ///< where, for the file backend; empty for the environment's
    std::string job;       ///< the step's name, which keeps steps that meet in one place apart
    bool overlap = false;  ///< another step holds the allocation's CPUs
    bool relayed = false;  ///< rankrun's own srun started this launcher
    int tasks = 0;         ///< those of the Slurm job that this launcher's ranks stand for; 0 for none
    int asked_cpus = 0;    ///< what Slurm was asked to give this launcher's ranks together; 0 if it was not
    SlurmJob allocation;   ///< in that mode
    std::vector<StepPart> step;  ///< and its nodes that get a launcher
    std::vector<std::string> warnings;
};

/// Throws Error if the options make no sense here.
Context find_context(const Options& options, const Surroundings& here);

const char* mode_name(Mode mode);
/// "JOB.STEP", with either part empty where Slurm sets none.
std::string step_name(const os::Environment& environment);

}  // namespace rankrun::launcher
