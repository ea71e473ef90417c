// Parses rankrun's own command line, and turns the result into a JobSpec.
#pragma once

#include "job/spec.hpp"
#include "job/values.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// A parsed command line. The App base collects the program that the command line names. It becomes the
/// spec's only app, unless `listed` has apps.
struct Options : JobSpec, App {
    std::vector<App> listed;
    bool help = false, version = false;
    std::string answer;  ///< for `help` and `version`: the text to print, instead of running a job
};

/// `arguments` does not include the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments);

/// Completes a spec from any of the three command lines: rankrun's, mpirun's or torchrun's. Throws Error if
/// the job cannot run here.
JobSpec resolve(const JobSpec& given, const os::Environment& environment);

}  // namespace rankrun::launcher
