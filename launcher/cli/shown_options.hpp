// Prepares a command line's options for the report, with secrets masked.
#pragma once

#include "job/spec.hpp"

namespace rankrun::launcher {

/// Returns `arguments` without the program and its arguments. A variable's value is shown only if the
/// variable tunes a known library.
std::vector<std::string> shown_options(std::vector<std::string> arguments, const JobSpec& spec);

/// Masks the secrets among options.
std::vector<std::string> without_secrets(const std::vector<std::string>& options, const JobSpec& spec);

}  // namespace rankrun::launcher
