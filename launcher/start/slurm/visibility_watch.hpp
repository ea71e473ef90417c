// In passthrough mode no launcher remains to check the guess of --gpu-visibility auto. A small process does
// that instead, beside the program and for as long as the program runs.
#pragma once

#include "os/environment.hpp"
#include "ranks/visibility_check.hpp"

namespace rankrun::launcher {

constexpr const char* kVisibilityWatchFlag = "--watch-gpu-visibility";

/// Starts the process that watches `rank`. It is no child of this process, so the program cannot notice it.
void start_visibility_watch(const VisibilityCheck::Rank& rank, const std::set<int>& all_gpus,
                            os::Environment environment);

/// The watching process's main function. If the guess was wrong, it says so and cancels the step.
int run_visibility_watch();

}  // namespace rankrun::launcher
