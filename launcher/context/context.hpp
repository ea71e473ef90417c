// Where rankrun finds itself, and so what it does: a pure function of the options and the surroundings.
#pragma once

#include "options/options.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Set in forked ranks to step_name(), so that a rankrun inside one is not taken for a task of that step.
constexpr const char* kForkedInVariable = "RANKRUN_FORKED_IN";
/// Set for the launchers that rankrun's own srun starts: the file in which node 0 leaves the exit code.
constexpr const char* kStatusVariable = "RANKRUN_STATUS_FILE";

struct Surroundings {
    os::Environment environment;
    int pid = 0;
    bool has_terminal = false;

    static Surroundings current();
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
    std::vector<std::string> warnings;
};

/// Throws Error if the options make no sense here.
Context find_context(const Options& options, const Surroundings& here);

const char* mode_name(Mode mode);
/// "JOB.STEP", with either part empty where Slurm sets none.
std::string step_name(const os::Environment& environment);

}  // namespace rankrun::launcher
