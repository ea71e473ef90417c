// Parses rankrun's own command line, and turns the result into a JobSpec.
#pragma once

#include <set>
#include "job/spec.hpp"
#include "job/values.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

struct Given;
struct OptionGroup;
struct OptionRow;

/// One use of one of rankrun's own options.
struct TypedOption {
    const OptionGroup* group;
    const OptionRow* row;
    std::string text;

    /// Returns the option's first name, such as "-N".
    std::string name() const;
    Given given() const;
};

/// A parsed command line. The App base collects the program that the command line names. It becomes the
/// spec's only app, unless `listed` has apps.
struct Options : JobSpec, App {
    std::vector<App> listed;
    std::set<std::string> typed_names;  ///< the command line's options, without their dashes
    std::vector<TypedOption> defaults;  ///< the options that RANKRUN_OPTIONS has added
    bool help = false, version = false;
    std::string answer;  ///< for `help` and `version`: the text to print, instead of running a job
};

/// `arguments` does not include the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments, const os::Environment& environment = {});

/// Returns the options at the start of `arguments`, in the order of the option table, and puts the other
/// arguments in `rest`. Throws Error on bad usage.
std::vector<TypedOption> read_options(const std::vector<std::string>& arguments,
                                      std::vector<std::string>& rest);

/// Completes a spec from any of the three command lines: rankrun's, mpirun's or torchrun's. Throws Error if
/// the job cannot run here.
JobSpec resolve(const JobSpec& given, const os::Environment& environment);

}  // namespace rankrun::launcher
