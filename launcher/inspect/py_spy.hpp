// Gets Python stack frames from py-spy, which reads them from outside without stopping the process.
#pragma once

#include <sys/types.h>

#include "inspect/snapshot.hpp"
#include "job/time.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the path of the py-spy beside a process's Python or on the PATH, or "" if there is none.
std::string find_py_spy(pid_t pid, const os::Environment& environment);

struct PythonThread {
    std::uint64_t id = 0;  ///< Python's
    pid_t tid = 0;         ///< the kernel's, in the process's own pid namespace; 0 before Python 3.11
    std::string name;
    bool holds_gil = false;
    Stack frames;
};

struct PythonDump {
    std::vector<PythonThread> threads;  ///< the main thread first, and then the newest
    std::string error;
};

/// Returns one dump for each pid. The dumps that have not been started on by `deadline` are empty.
std::vector<PythonDump> dump_pythons(const std::string& py_spy, const std::vector<pid_t>& pids,
                                     os::Environment environment, Time deadline);

}  // namespace rankrun::launcher
