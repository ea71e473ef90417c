// Masks the secrets in a command line before it is stored or shown. A value counts as a secret because of the
// name of its option or variable, its position in a URL or after `sshpass -p`, or a well-known prefix.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

constexpr std::string_view kMasked = "***";

/// Returns the arguments with their secrets masked. One argument may hold a whole command, as after `sh -c`.
std::vector<std::string> masked(std::vector<std::string> words);

}  // namespace rankrun::launcher
