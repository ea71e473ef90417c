// rankrun's command line, as a value.
#pragma once

#include "job/spec.hpp"
#include "job/values.hpp"

namespace rankrun::launcher {

/// This command line names one app. It is gathered in the second base, and ends up as the spec's only one.
struct Options : JobSpec, App {
    bool help = false, version = false;
    std::string answer;  ///< for those two: print this and do nothing else
};

/// `arguments` are those after the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace rankrun::launcher
