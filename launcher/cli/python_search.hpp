// Guesses which frameworks a command's Python programs use. docs/placement.md states the rule for PyTorch,
// and ranks/visibility_check.hpp stops a job for which that guess was wrong.
#pragma once

#include "cli/command_text.hpp"

namespace rankrun::launcher {

struct PythonUse {
    std::string pytorch_reason;  ///< why the command is taken to use PyTorch; "" if it is not
    bool mpi4py = false;
};

PythonUse search_python(const CommandText& text);

}  // namespace rankrun::launcher
