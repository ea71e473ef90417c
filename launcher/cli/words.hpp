// Splitting a line into words as a shell would, with nothing expanded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

/// Quotes and backslashes group and escape, and a word that starts with # ends the line. Throws Error if a
/// quote is left open.
std::vector<std::string> split_words(std::string_view line);

/// Whether split_words() would leave a comment out.
bool has_shell_comment(std::string_view line);

}  // namespace rankrun::launcher
