// Gets Python stack frames from py-spy, which reads them from outside without stopping the process.
#pragma once

#include <sys/types.h>

#include "inspect/snapshot.hpp"
#include "job/time.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the path of the py-spy beside a process's Python or on the PATH, or "" if there is none.
std::string find_py_spy(pid_t pid, const os::Environment& environment);

struct PythonStack {
    Stack frames;  ///< the main thread's frames
    std::string error;
};

/// Returns one stack for each pid. The stacks that have not been started on by `deadline` are empty.
std::vector<PythonStack> python_stacks(const std::string& py_spy, const std::vector<pid_t>& pids,
                                       const os::Environment& environment, Time deadline);

}  // namespace rankrun::launcher
