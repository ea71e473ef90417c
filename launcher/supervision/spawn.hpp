// Starting a program, with no shell in between.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// The number at which a child finds SpawnRequest::extra. Shell scripts help themselves to 3 to 9.
constexpr int kExtraDescriptor = 19;

/// A command whose program has been found. Errors are ExitErrors with the shell's codes, 126 and 127.
class Program {
public:
    Program(std::vector<std::string> command, const os::Environment& environment);

    const std::string& path() const { return path_; }
    const std::vector<std::string>& command() const { return command_; }
    [[noreturn]] void throw_exec_error(int code) const;

    /// Replaces this process, leaving its descriptors and signals as they are.
    [[noreturn]] void exec(const os::Environment& environment) const;

private:
    std::vector<std::string> command_;
    std::string path_;
};

struct SpawnRequest {
    std::array<int, 3> standard{0, 1, 2};
    int extra = -1;
    pid_t group = 0;          ///< the process group to join; 0 for one of its own
    int leave_terminal = -1;  ///< the controlling terminal, if the child is to give it up
    int parent_death_signal = SIGKILL;
    std::optional<rlimit> open_files;
    std::function<bool()> before_exec;  ///< async-signal-safe, and shares this memory; false cancels the exec
};

/// Returns once the program runs, with no signal blocked or ignored and no other descriptor open.
/// Returns 0 if `before_exec` cancelled it.
pid_t spawn(const Program& program, const os::Environment& environment, const SpawnRequest& request);

struct CommandResult {
    int code = 0;
    std::string output;  ///< stdout and stderr together
};

/// Runs a short command, and kills it at the deadline.
CommandResult run_command(const std::vector<std::string>& command, const os::Environment& environment,
                          std::chrono::milliseconds limit);

/// The file that this process runs.
std::string own_program();

/// The code that a shell would give for a wait status.
int exit_code_of(int wait_status);

}  // namespace rankrun::launcher
