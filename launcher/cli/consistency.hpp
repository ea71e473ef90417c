// Options that are each valid, but wrong together.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

/// Throws Error, naming the options that clash.
void check_consistency(const Options& options);

}  // namespace rankrun::launcher
