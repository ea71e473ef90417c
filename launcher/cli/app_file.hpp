// Parses the lines of --app-file and --app-line, which run several programs in one job.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// Parses one line of the following form, and throws Error if it is invalid:
///
///     [-n N] [-x VAR[=VALUE]] [--gpus-per-rank K] [--cpus-per-rank K] [--wait-for-port] PROGRAM [ARGS...]
App parse_app(const std::string& line);

/// Returns the file's lines that name a program, after checking each. Errors name the file and the line.
std::vector<std::string> read_app_file(const std::string& path);

/// Builds the spec's apps and its total size from the app lines, and applies the command line's settings to
/// every app.
void combine_apps(Options& options);

/// Returns a notice if the command looks like mpirun's ":" syntax for several programs, and otherwise "".
std::string notice_on_colon(const std::vector<std::string>& command);

}  // namespace rankrun::launcher
