// What --version prints.
#pragma once

#include <string>

namespace rankrun::launcher {

/// Returns rankrun's version, the versions of the libraries that this process has loaded, and the build's
/// features.
std::string version_text();
std::string pmix_version();

}  // namespace rankrun::launcher
