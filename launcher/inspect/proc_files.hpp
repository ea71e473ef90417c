// Reads what /proc says about a process or a thread. None of this needs permission to trace it. Each function
// returns an empty or zero value if the process is gone or hidden.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the environment with which the process started.
os::Environment environment_of_process(pid_t pid);
std::vector<std::string> arguments_of_process(pid_t pid);

bool is_own_process(pid_t pid);
/// Returns the id that a process or thread has in its own pid namespace.
pid_t inner_pid_of(pid_t pid);
/// Returns the kernel function in which a process sleeps, or "" if it is not sleeping or that is hidden.
std::string sleeps_in(pid_t pid);
/// Returns the CPU time of all of a process's threads.
std::chrono::nanoseconds cpu_time_of(pid_t pid);

/// A file with lines of the form "NAME: VALUE", such as /proc/PID/status.
class ProcFields {
public:
    /// Reads the file of the whole process, or with `thread` that of one thread.
    ProcFields(pid_t pid, const char* file, pid_t thread = 0);
    std::string text(std::string_view name) const;
    std::int64_t number(std::string_view name) const { return std::atoll(text(name).c_str()); }

private:
    std::string lines_;
};

/// Returns how often a thread has gone to sleep.
std::int64_t sleep_count_of(pid_t thread);

}  // namespace rankrun::launcher
