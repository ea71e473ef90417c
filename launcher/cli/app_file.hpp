// Several programs in one job: the lines of --app-file and --app-line.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// [-n N] [-x VAR[=VALUE]] [--gpus-per-rank K] [--cpus-per-rank K] PROGRAM [ARGS...]. Throws Error.
App parse_app(const std::string& line);

/// Those that name a program, each checked. Errors name the file and the line.
std::vector<std::string> read_app_file(const std::string& path);

/// Makes the spec's apps and its size from the lines that were read, and what the command line says for all.
void combine_apps(Options& options);

/// A notice if the words look like mpirun's way of naming several programs; else "".
std::string notice_on_colon(const std::vector<std::string>& command);

}  // namespace rankrun::launcher
