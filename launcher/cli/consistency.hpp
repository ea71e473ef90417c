// Options that are each valid, but wrong together.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// Throws Error, naming the options that clash.
void check_consistency(const Options& options);
/// Then: what follows from one option for others.
void apply_implied(Options& options);

/// The same for the placeholders, once the apps are known.
void check_arguments(Options& options);

}  // namespace rankrun::launcher
