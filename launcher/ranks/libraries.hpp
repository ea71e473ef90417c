// What a program would load, as the system's loader lists it. That runs none of the program's code.
#pragma once

#include <map>
#include <string>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// The files, by the names that are linked. There are none for a script, or for a word that is no program.
std::map<std::string, std::string> libraries_of(const std::string& word, const os::Environment& environment);

}  // namespace rankrun::launcher
