// --backtrace. Each rank preloads the small library of inspect/crash_handler.cpp. At a crash, that runs
// rankrun as a child of the crashed process, which prints the stack of the thread that crashed.
#pragma once

#include <string>

#include "os/environment.hpp"

namespace rankrun::launcher {

constexpr const char* kBacktraceFlag = "--backtrace-of";
/// Gives the handler the path of rankrun.
constexpr const char* kBacktraceVariable = "RANKRUN_BACKTRACE_WITH";

/// Adds the handler to a rank's environment. Throws Error if it is not installed.
void preload_crash_handler(os::Environment& environment);

/// The entry point of the child. `thread` is the id of the crashed thread, in decimal.
int print_backtrace(const std::string& thread);

}  // namespace rankrun::launcher
