// Finds and kills a process's descendants. The caller is a subreaper, so even a daemon cannot leave its
// process tree.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

struct Process {
    pid_t pid = 0;
    pid_t parent = 0;
    pid_t group = 0;
    std::string name;
    std::uint64_t ignored_signals = 0;
    std::uint64_t handled_signals = 0;  ///< those that it catches, or blocks in order to read them
    char state = '?';                   ///< as in proc(5)
    std::int64_t rss_bytes = 0;
    std::int64_t major_faults = 0;
    std::int64_t start_ticks = 0;  ///< when it started, in clock ticks since boot
    int last_cpu = 0;

    bool ignores(int signal) const { return (ignored_signals >> (signal - 1) & 1) != 0; }
    bool handles(int signal) const { return (handled_signals >> (signal - 1) & 1) != 0; }
};

/// Reads a process's entry in /proc. The result's pid is 0 if there is no such process.
Process describe_process(pid_t pid);

std::vector<pid_t> threads_of(pid_t pid);

/// Returns the file name of the binary that a process runs, or "". For a script, that is its interpreter.
std::string program_name_of(pid_t pid);

/// Returns the path of the first file that a process has mapped and whose name matches `names`, or "".
std::string mapped_file_of(pid_t pid, os::Patterns names);

/// Returns all descendants of `root`, with parents before their children. Every process descends from 0.
std::vector<Process> descendants_of(pid_t root);

/// Returns the processes that would act on a signal for the program `root`, if there are any. That is `root`
/// itself, unless it is a wrapper without a handler. Then it is the outermost descendants that have one.
/// If `bash_has_no_trap` is set, bash counts as such a wrapper even if it catches the signal. If
/// `was_made_to_ignore` is set, so does a `root` that ignores it, since that was not its own choice.
std::vector<pid_t> handlers_of(pid_t root, int signal, bool bash_has_no_trap, bool was_made_to_ignore);

/// Whether this process is an agent or a shim, whose parent is a front.
bool supervises_ranks();

/// Hides a child and its descendants from has_children() and own_descendants(), so that stopping the ranks
/// spares it. That ends when it is reaped.
void set_aside(pid_t child);
void take_back(pid_t child);
bool is_set_aside(pid_t pid);
/// Kills a child with its process group, unless it is no longer set aside.
void kill_set_aside(pid_t child);
void reap_set_aside(std::chrono::milliseconds limit);

bool has_children();

/// Calls wait4(), and records a child that has ended for was_reaped().
pid_t reap_child(pid_t wanted, int* status, int flags, rusage* usage = nullptr);
/// Reaps the children that `wanted` selects, as waitpid() reads it, until none is left or `limit` has passed.
void reap_within(pid_t wanted, std::chrono::milliseconds limit);
/// Whether this process has reaped a process with this pid, which must then have been its descendant.
bool was_reaped(pid_t pid);

/// Returns this process's descendants. If it has no children, as is usual at the end of a job, /proc is not
/// read.
std::vector<Process> own_descendants();

/// Sends SIGKILL to this process's descendants, and returns them. It neither waits nor reaps.
std::vector<Process> kill_own_descendants();

/// Kills and reaps this process's descendants. It leaves alone the processes in `spared`, their process
/// groups (except this process's own), and their descendants. Returns the processes that are still alive
/// after `limit`, as one that is stuck in a driver can be. This call blocks, so do not use it on an event
/// loop that still serves a job.
std::vector<Process> kill_descendants(std::chrono::milliseconds limit,
                                      const std::vector<Process>& spared = {});

/// Returns the message that reports processes which SIGKILL did not end.
std::string unkillable_text(const std::vector<Process>& stuck);

}  // namespace rankrun::launcher
