// Finds out what a program needs from rankrun, by reading its command and the scripts that the command names.
#pragma once

#include "job/app.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// `wrapper` holds the words of --wrap, if any.
CommandTraits traits_of(const App& app, std::vector<std::string> wrapper, const os::Environment& environment);

}  // namespace rankrun::launcher
