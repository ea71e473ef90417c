// Guesses which frameworks a command's Python programs use. docs/placement.md states the rule for PyTorch,
// and ranks/visibility_check.hpp stops a job for which that guess was wrong.
#pragma once

#include "cli/command_text.hpp"

namespace rankrun::launcher {

struct PythonUse {
    std::string pytorch;               ///< the evidence of PyTorch, such as "train.py imports torch", or ""
    std::string unreadable;            ///< a Python program that could not be read, or ""
    bool has_other_framework = false;  ///< one whose programs expect to see only their own GPU
    bool has_mpi4py = false;
};

PythonUse search_python(const CommandText& text);

}  // namespace rankrun::launcher
