// rankrun's own exit codes, and the error that carries one.
#pragma once

#include <algorithm>
#include <array>
#include <csignal>
#include <string>

#include "rankrun/error.hpp"

namespace rankrun::launcher {

constexpr int kExitTimeout = 124;
constexpr int kExitError = 125;
constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;

constexpr int exit_code_for_signal(int signal) {
    return 128 + signal;
}

/// The signals that tell rankrun to end the job.
constexpr std::array kStopSignals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

constexpr bool is_stop_signal(int signal) {
    return std::ranges::find(kStopSignals, signal) != kStopSignals.end();
}

/// The signals that tell a program to save its work, as Slurm's --signal does before the time limit.
constexpr std::array kWarningSignals{SIGUSR1, SIGUSR2};

constexpr bool is_warning_signal(int signal) {
    return std::ranges::find(kWarningSignals, signal) != kWarningSignals.end();
}

/// An error with a specific exit code. Any other exception makes rankrun exit with kExitError.
class ExitError : public Error {
public:
    ExitError(int code, const std::string& message) : Error(message), code_(code) {}
    int code() const { return code_; }

private:
    int code_;
};

inline int exit_code_for(const std::exception& error) {
    const auto* const specific = dynamic_cast<const ExitError*>(&error);
    return specific != nullptr ? specific->code() : kExitError;
}

}  // namespace rankrun::launcher
