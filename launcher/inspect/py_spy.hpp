// Python's frames, from py-spy. It reads them from outside, without stopping the process.
#pragma once

#include <sys/types.h>

#include "inspect/snapshot.hpp"
#include "job/time.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// The py-spy beside a process's Python or on the PATH; empty if there is none.
std::string find_py_spy(pid_t pid, const os::Environment& environment);

struct PythonStack {
    Stack frames;  ///< of the main thread
    std::string error;
};

/// One for each pid. Those whose turn has not come at `deadline` are empty.
std::vector<PythonStack> python_stacks(const std::string& py_spy, const std::vector<pid_t>& pids,
                                       const os::Environment& environment, Time deadline);

}  // namespace rankrun::launcher
