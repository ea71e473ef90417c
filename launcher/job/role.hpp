// One launcher's place in a job, however it came to be started.
#pragma once

#include <string>
#include <vector>

namespace rankrun::launcher {

constexpr int kNoLauncher = -1;

enum class Mode {
    local,        ///< a job on this host
    joined,       ///< one of several launchers that the user started
    hybrid,       ///< one of a step's launchers
    passthrough,  ///< a task of a step, which becomes the program
    allocation,   ///< starts srun
    ssh,          ///< starts ssh
    remote,       ///< one of the launchers that that starts
};

struct Role {
    Mode mode = Mode::local;
    int launcher = 0, launchers = 1;  ///< one that joins late is kNoLauncher until the hub gives it a number
    bool relayed = false;             ///< rankrun's own srun or ssh started this launcher
    int tasks = 0;       ///< those of the Slurm job that this launcher's ranks stand for; 0 for none
    int asked_cpus = 0;  ///< what Slurm was asked to give this launcher's ranks together; 0 if it was not
    std::vector<std::string> warnings;
    std::string listed_as;  ///< its host's name in the job's list, if that is known
    bool open = false;      ///< more may join

    bool has_links() const { return launchers > 1 || open; }
};

}  // namespace rankrun::launcher
