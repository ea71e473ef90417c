// Reads a process's rank and job size from the environment variables that launchers set.
#pragma once

#include <optional>
#include <string>

#include "os/environment.hpp"
#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

constexpr int kLargestJob = 1 << 20;

/// The facts about this process, besides its environment, that the choice of a backend depends on.
struct Process {
    long long pid = 0;
    bool terminal = false;     ///< the process has a controlling terminal
    std::string home;          ///< the user's home folder, looked up only if HOME is empty
    std::string pmix_failure;  ///< why the offered PMIx server was unusable; empty until it has failed
    bool stale_step = false;   ///< the SLURM_STEP_* variables were inherited from the submitting job

    /// Describes the calling process. Skips the lookups that `environment` makes irrelevant.
    static Process current(const os::Environment& environment);
};

struct Place {
    Identity identity;
    std::string source;  ///< where `identity` came from, for messages: "RANK and WORLD_SIZE"
    std::string job;     ///< distinguishes this job from others, if its launcher provides an id
};

/// Returns the rank and size of an srun task, or nothing if the process is not one. An sbatch script is not a
/// task, and neither is a command typed into `srun --pty bash`.
std::optional<Place> place_in_step(const os::Environment& environment, const Process& process);

/// Returns the rank and size that a launcher other than srun gave this process, if any. Throws Error if the
/// variables are invalid.
std::optional<Place> place_from_launcher(const os::Environment& environment, const Process& process);

}  // namespace rankrun::bootstrap
