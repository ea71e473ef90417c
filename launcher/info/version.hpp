// What --version prints.
#pragma once

#include <string>

namespace rankrun::launcher {

/// rankrun's version, then those of the libraries that this process has loaded, then the build's features.
std::string version_text();
std::string pmix_version();

}  // namespace rankrun::launcher
