// Guesses whether a command runs PyTorch, for --gpu-visibility auto. docs/placement.md states the rule, and
// ranks/visibility_check.hpp stops a job for which the guess was wrong.
#pragma once

#include "cli/command_text.hpp"

namespace rankrun::launcher {

/// Returns why the command is taken to use PyTorch, or "" if it is not.
std::string find_pytorch(const CommandText& text);

}  // namespace rankrun::launcher
