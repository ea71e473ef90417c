// rankrun's command line, as a value.
#pragma once

#include "job/spec.hpp"
#include "job/values.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// The app that this command line names is gathered in the second base, and ends up as the spec's only one,
/// unless apps are `listed`.
struct Options : JobSpec, App {
    std::vector<App> listed;
    bool help = false, version = false;
    std::string answer;  ///< for those two: print this and do nothing else
};

/// `arguments` are those after the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments);

/// Completes a job that any of the three command lines has given. Throws Error if it cannot run here.
JobSpec resolve(JobSpec spec, const os::Environment& environment);

}  // namespace rankrun::launcher
