// Slurm's short forms for lists of nodes and of counts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

constexpr std::size_t kLongestSlurmList = std::size_t{1} << 17;

/// The names in a list such as "rack[2-3]-node[07,09],spare". Throws Error if it is malformed or too long.
std::vector<std::string> expand_hosts(std::string_view list);

/// The numbers in a list such as "4(x2),1"; none if it is malformed or too long.
std::vector<int> expand_counts(std::string_view list);
std::string compress_counts(const std::vector<int>& counts);

}  // namespace rankrun::launcher
