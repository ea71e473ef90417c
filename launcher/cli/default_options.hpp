// RANKRUN_OPTIONS: a site's or a team's defaults, in rankrun's own syntax, for all three command lines.
//
// A default is applied before the command line is, unless the line has the same option or one that
// contradicts it.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// Stands in `typed_names` for a line of mpirun or torchrun.
constexpr const char* kDropIn = "drop-in";

/// Applies the defaults that the command line leaves in force, and lists them in `options.defaults`. The
/// line's options must be in `options.typed_names`. Throws Error if the variable is malformed.
void apply_default_options(Options& options, const os::Environment& environment);

/// Call this once the line has been applied. It takes back the defaults that need another failure policy than
/// the job has, or that contradict a value on the line. It also fills in `options.start.shown_defaults`.
void settle_default_options(Options& options);

}  // namespace rankrun::launcher
