// Masks the secrets in a command line that is about to be stored or shown. A value is taken for a secret by
// the name of its option or variable, by its place in a URL or after sshpass -p, or by a well-known prefix.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

constexpr std::string_view kMasked = "***";

/// A word may hold a whole command, as that of `sh -c` does.
std::vector<std::string> masked(std::vector<std::string> words);

}  // namespace rankrun::launcher
