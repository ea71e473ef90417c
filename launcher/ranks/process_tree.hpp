// Finding and ending a process's descendants. The caller is a subreaper, so no daemon can leave its tree.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace rankrun::launcher {

struct Process {
    pid_t pid = 0;
    pid_t parent = 0;
    pid_t group = 0;
    std::string name;
    std::uint64_t ignored_signals = 0;
    char state = '?';  ///< as in proc(5)
    std::int64_t rss_bytes = 0;

    bool ignores(int signal) const { return (ignored_signals >> (signal - 1) & 1) != 0; }
};

/// A pid of 0 means that there is no such process.
Process describe_process(pid_t pid);

/// Parents come before their children.
std::vector<Process> descendants_of(pid_t root);

bool has_children();

/// wait4(), which also notes for was_reaped() a child that has ended.
pid_t reap_child(pid_t wanted, int* status, int flags, rusage* usage = nullptr);
/// Whether this process has reaped one with that pid, which was therefore its descendant.
bool was_reaped(pid_t pid);

/// This process's descendants. With no children, which is the usual case at the end, /proc is not read.
std::vector<Process> own_descendants();

/// Sends SIGKILL to this process's descendants, and returns them. It neither waits nor reaps.
std::vector<Process> kill_own_descendants();

/// Kills and reaps this process's descendants, but for those in `spared`, the other groups that
/// they are in, and what descends from them. Gives up on those that outlast `limit`, as one stuck in a driver
/// can, and returns them. It waits, and so is not for an event loop that still has a job to serve.
std::vector<Process> kill_descendants(std::chrono::milliseconds limit,
                                      const std::vector<Process>& spared = {});

/// The message about such processes.
std::string unkillable_text(const std::vector<Process>& stuck);

}  // namespace rankrun::launcher
