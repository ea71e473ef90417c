// Which PMIx library this process loads, at its first call of one.
#pragma once

#include <string>

namespace rankrun::launcher {

/// Has that file loaded, if it can be, and if the library that would be is of a major version before
/// `version`.
void prefer_pmix_library(std::string file, int version);
/// Whether it is the one that rankrun was built with.
bool is_own_pmix_library(const std::string& file);

}  // namespace rankrun::launcher
