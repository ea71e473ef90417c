// From a job and the place where rankrun finds itself to one of the ways of running.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// Returns the code to exit with.
int run_job(JobSpec spec, Surroundings here);

/// Writes to stdout, or throws.
void print(const std::string& text);

}  // namespace rankrun::launcher
