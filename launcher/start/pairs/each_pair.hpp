// --each-pair: runs the rounds that the judge asks for, and tells the outcome.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// Returns the code to exit with.
int run_each_pair(const JobSpec& spec, const Context& context, const os::Environment& inherited);

}  // namespace rankrun::launcher
