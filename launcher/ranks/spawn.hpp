// Starts child processes: ranks, and short helper commands whose output is collected.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "job/time.hpp"
#include "os/environment.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

/// The descriptor number at which a child finds SpawnRequest::extra. It avoids 3 to 9, which shell scripts
/// use freely.
constexpr int kExtraDescriptor = 19;

struct SpawnRequest {
    std::array<int, 3> standard{0, 1, 2};
    int extra = -1;
    /// Further descriptors that stay open under their own numbers, in ascending order.
    std::span<const int> kept;
    pid_t group = 0;              ///< the process group to join, or 0 for a new one
    int leave_terminal = -1;      ///< the controlling terminal, if the child is to give it up
    bool takes_terminal = false;  ///< the child leads a new session, with its stdin as the terminal
    int parent_death_signal = SIGKILL;
    /// The new process is a child of this one's parent. A failed exec then shows only in its exit.
    bool is_sibling = false;
    std::optional<rlimit> open_files;
    bool keeps_sigpipe_ignored = false;  ///< SIGPIPE stays ignored, as it is in the launcher
    std::span<const int> ignored;        ///< further signals that the program starts out ignoring
    /// Runs in the child, which shares this process's memory, and must be async-signal-safe. Returning false
    /// cancels the exec.
    std::function<bool()> before_exec;
};

/// A child process between its creation and its exec. The program starts with no signal blocked, and with
/// only the requested signals ignored and descriptors open. Several children can be starting at once, and the
/// caller may close its copies of their descriptors in the meantime.
class Spawn {
public:
    Spawn(const Program& program, const os::Environment& environment, SpawnRequest request);
    ~Spawn() { await_exec(); }

    /// Waits until the program runs, and returns its pid. Returns 0 if `before_exec` cancelled the exec.
    pid_t finish();

    // The next three methods are for a caller that cannot block, and that reaps the child itself.
    pid_t pid() const { return pid_; }
    /// Waits until the child has executed its program or exited. Returns false if it has done neither by
    /// `deadline`; this object must then be kept until it has.
    bool arrives_by(Time deadline);
    /// Call this after arrives_by() has returned true. Throws if the exec failed, and returns false if
    /// `before_exec` cancelled it.
    bool runs() const;

private:
    void start();
    void await_exec();
    /// Runs in the child, and returns only on failure.
    void become_program() noexcept;

    const Program& program_;
    ExecImage image_;
    SpawnRequest request_;
    std::unique_ptr<void, void (*)(void*)> stack_;
    pid_t parent_, pid_ = 0;
    // The kernel clears `sharing_` when the child stops sharing this process's memory. The child itself
    // writes the other two.
    std::atomic<int> sharing_ = 0, exec_error_ = 0;
    std::atomic<bool> cancelled_ = false;
};

struct CommandResult {
    int code = 0;
    std::string output;  ///< stdout and stderr together
};

/// Runs a short command, and kills it after `limit`. Its stdin is `input`, or /dev/null if that is negative.
CommandResult run_command(const std::vector<std::string>& command, const os::Environment& environment,
                          std::chrono::milliseconds limit, int input = -1);

/// Returns the open descriptors above 2 that the apps' arguments or -x values name, in ascending order. For
/// example, a shell's <(...) becomes an argument such as /dev/fd/63.
std::vector<int> descriptors_named_in(const std::vector<App>& apps);

/// Returns the exit code that a shell would report for a wait status.
int exit_code_of(int wait_status);

/// Returns the libraries that the program `word` would load, as a map from the linked name to the file. The
/// system's loader lists them, without running any of the program's code. The map is empty if `word` is a
/// script, or is not a program.
std::map<std::string, std::string> libraries_of(const std::string& word, const os::Environment& environment);

}  // namespace rankrun::launcher
