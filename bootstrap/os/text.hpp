// Helpers for reading, splitting and joining text, such as that from the kernel and Slurm.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::os {

/// Splits `text` at each separator, and drops the empty parts.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Returns the first 64 KiB of a file, such as one in /proc or /sys, or "" if it cannot be read.
std::string read_text(const std::string& path);

}  // namespace rankrun::os
