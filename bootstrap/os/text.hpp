// Taking apart the text that the kernel and Slurm give.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::os {

/// The parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The first 64 KiB of a file, such as one in /proc or /sys; "" if it cannot be read.
std::string read_text(const std::string& path);

}  // namespace rankrun::os
