// Starting child processes.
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

/// The number at which a child finds SpawnRequest::extra. Shell scripts help themselves to 3 to 9.
constexpr int kExtraDescriptor = 19;

struct SpawnRequest {
    std::array<int, 3> standard{0, 1, 2};
    int extra = -1;
    std::span<const int> kept;    ///< more that stay open, under their own numbers; ascending
    pid_t group = 0;              ///< the process group to join; 0 for one of its own
    int leave_terminal = -1;      ///< the controlling terminal, if the child is to give it up
    bool takes_terminal = false;  ///< it leads a session, whose terminal is its stdin
    int parent_death_signal = SIGKILL;
    std::optional<rlimit> open_files;
    bool keeps_sigpipe_ignored = false;  ///< as it is in the launcher
    std::function<bool()> before_exec;  ///< async-signal-safe, and shares this memory; false cancels the exec
};

/// A child on its way to its program, which starts with no signal blocked or ignored and no other descriptor
/// open. Several can be on their way at once; the caller may close its copies of their descriptors meanwhile.
class Spawn {
public:
    Spawn(const Program& program, const os::Environment& environment, SpawnRequest request);
    ~Spawn() { await_exec(); }

    /// Waits until the program runs, and returns its pid; 0 if `before_exec` cancelled it.
    pid_t finish();

    // These three are for a caller that cannot wait, and that reaps the child itself.
    pid_t pid() const { return pid_; }
    /// False if the child is still on its way at `deadline`. This object must outlast that.
    bool arrives_by(Time deadline);
    /// Once it has arrived: throws if the exec failed, and is false if `before_exec` cancelled it.
    bool runs() const;

private:
    void start();
    void await_exec();
    /// Returns only on failure.
    void become_program() noexcept;

    const Program& program_;
    ExecImage image_;
    SpawnRequest request_;
    std::unique_ptr<void, void (*)(void*)> stack_;
    pid_t parent_, pid_ = 0;
    // Written by the child, and the first by the kernel when the child stops sharing this memory.
    std::atomic<int> sharing_ = 0, exec_error_ = 0;
    std::atomic<bool> cancelled_ = false;
};

struct CommandResult {
    int code = 0;
    std::string output;  ///< stdout and stderr together
};

/// Runs a short command, and kills it at the deadline. Its stdin is `input`, or empty.
CommandResult run_command(const std::vector<std::string>& command, const os::Environment& environment,
                          std::chrono::milliseconds limit, int input = -1);

/// The open descriptors above 2 that the apps' arguments or -x values name, as a shell's <(...) does with
/// /dev/fd/63; ascending.
std::vector<int> descriptors_named_in(const std::vector<App>& apps);

/// The code that a shell would give for a wait status.
int exit_code_of(int wait_status);

// What a program would load, as the system's loader lists it. That runs none of the program's code.

/// The files, by the names that are linked. There are none for a script, or for a word that is no program.
std::map<std::string, std::string> libraries_of(const std::string& word, const os::Environment& environment);

}  // namespace rankrun::launcher
