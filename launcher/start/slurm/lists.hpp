// Slurm's compressed notation for lists of nodes and lists of counts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

constexpr std::size_t kLongestSlurmList = std::size_t{1} << 17;

/// Expands a list such as "rack[2-3]-node[07,09],spare". Throws Error if it is malformed or too long.
std::vector<std::string> expand_hosts(std::string_view list);

/// Expands a list such as "4(x2),1". Returns an empty list if it is malformed or too long.
std::vector<int> expand_counts(std::string_view list);
std::string compress_counts(const std::vector<int>& counts);

}  // namespace rankrun::launcher
