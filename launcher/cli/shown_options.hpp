// A command line's options as a report may show them.
#pragma once

#include "job/spec.hpp"

namespace rankrun::launcher {

/// `arguments` without the program. A variable's value is shown only if it tunes a known library.
std::vector<std::string> shown_options(std::vector<std::string> arguments, const JobSpec& spec);

}  // namespace rankrun::launcher
