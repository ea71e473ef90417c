// Turns snapshots into named frames, using elfutils' libdw. The work runs in a short-lived copy of this
// program, so that neither libdw's memory use nor a crash on a damaged file can harm the job.
#pragma once

#include "inspect/snapshot.hpp"

namespace rankrun::launcher {

constexpr const char* kUnwinderFlag = "--unwinder";

struct Sampled {
    pid_t pid = 0;
    std::vector<Snapshot> snapshots;
    void fields(auto& io) { io(pid, snapshots); }
};

struct Unwound {
    std::vector<std::vector<Stack>> stacks;  ///< for each process, one for each snapshot
    std::string error;                       ///< why there are no stacks, if there are none
    void fields(auto& io) { io(stacks, error); }
};

Unwound unwind(const std::vector<Sampled>& processes);

/// The entry point of the short-lived copy. It reads the processes from stdin, and writes the result to
/// stdout.
int run_unwinder();

}  // namespace rankrun::launcher
