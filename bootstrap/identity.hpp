// A process's rank and the size of its job, as launchers' variables give them.
#pragma once

#include <optional>
#include <string>

#include "os/environment.hpp"
#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

constexpr int kLargestJob = 1 << 20;

/// What the choice of a backend needs to know besides variables.
struct Process {
    long long pid = 0;
    bool terminal = false;     ///< it has a controlling terminal
    std::string home;          ///< the user's home folder, if HOME does not say
    std::string pmix_failure;  ///< why the PMIx server that is offered proved useless, once it has been tried
    bool stale_step =
        false;  ///< the SLURM_STEP_* variables are left over from the job that submitted this one

    /// Looks up only what `environment` makes relevant.
    static Process current(const os::Environment& environment);
};

struct Place {
    Identity identity;
    std::string source;  ///< in words, such as "RANK and WORLD_SIZE"
    std::string job;     ///< tells this job from others, as far as its launcher does
};

/// The place of an srun task. An sbatch script has none, nor has what is typed into `srun --pty bash`.
std::optional<Place> place_in_step(const os::Environment& environment, const Process& process);

/// The place that a launcher other than srun gave this process. Throws Error on variables that make no sense.
std::optional<Place> place_from_launcher(const os::Environment& environment, const Process& process);

}  // namespace rankrun::bootstrap
