// Chooses the PMIx library that this process loads at its first PMIx call.
#pragma once

#include <string>

namespace rankrun::launcher {

/// Asks for `file` to be loaded instead of the default library, if the default's major version is below
/// `version`. If `file` cannot be loaded, the request has no effect.
void prefer_pmix_library(std::string file, int version);
/// Returns whether `file` is the PMIx library that rankrun was built with.
bool is_own_pmix_library(const std::string& file);

}  // namespace rankrun::launcher
