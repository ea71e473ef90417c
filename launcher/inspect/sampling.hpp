// Samples the native stacks of some threads for a while, about twenty times a second.
//
// The moments are taken from the time of day, so that all hosts of a job pause their ranks together and the
// pauses do not add up. They are uneven, so that they cannot fall into step with the program. A thread that
// has not woken since its last sample is not paused again.
#pragma once

#include "inspect/snapshot.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

struct SampledThread {
    pid_t pid = 0, tid = 0;

    std::vector<Stack> stacks;      ///< one for each sample that succeeded, without source lines
    std::vector<Stack> with_lines;  ///< if asked for: the first, middle and last of those again
    int wakes = 0;                  ///< between how many pairs of samples it woke up
    double share_running = 0;       ///< the part of the samples that found it running, or ready to
    bool is_stopped = true;         ///< every sample found it stopped, by a signal or a debugger
    double share_on_disk = 0;       ///< the part of the samples that found it in an uninterruptible wait
    int error = 0;                  ///< errno, if tracing was always refused

    bool is_busy() const { return share_running > 0.25; }
};

/// Fills in `threads`. Returns why there are no stacks if the unwinder failed, and otherwise "".
std::string sample_threads(std::vector<SampledThread>& threads, Duration length, bool wants_lines);

}  // namespace rankrun::launcher
