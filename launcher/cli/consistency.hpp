// Checks for options that are each valid, but conflict with each other.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// Throws an Error that names the conflicting options.
void check_consistency(const Options& options);
/// Applies the effects that options have on each other. Call it after check_consistency().
void apply_implied(Options& options);

/// Checks the placeholders in the apps' arguments and in paths. Call it once the apps are known.
void check_arguments(Options& options);

}  // namespace rankrun::launcher
