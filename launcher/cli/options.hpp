// rankrun's command line, as a value.
#pragma once

#include "job/spec.hpp"
#include "job/values.hpp"

namespace rankrun::launcher {

/// The app that this command line names is gathered in the second base, and ends up as the spec's only one,
/// unless apps are `listed`.
struct Options : JobSpec, App {
    using JobSpec::hosts;
    std::vector<App> listed;
    bool help = false, version = false;
    std::string answer;  ///< for those two: print this and do nothing else
};

/// `arguments` are those after the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace rankrun::launcher
