#include "cli/mpirun/linked_mpi.hpp"

#include <algorithm>

#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxCheckedWords = 16;

bool any_matches(const std::map<std::string, std::string>& libraries, os::Patterns patterns) {
    return std::ranges::any_of(libraries,
                               [patterns](const auto& each) { return os::matches(each.first, patterns); });
}

}  // namespace

MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment) {
    for (std::size_t word = 0; word < std::min(command.size(), kMaxCheckedWords); ++word) {
        const auto libraries = libraries_of(command[word], environment);
        if (any_matches(libraries, {"libopen-rte*"})) return MpiKind::open_mpi_4;
        if (any_matches(libraries, {"libopen-pal*"})) return MpiKind::open_mpi_5;
        if (any_matches(libraries, {"libmpi.so*", "libmpich.so*"})) return MpiKind::mpich;
    }
    return MpiKind::unknown;
}

}  // namespace rankrun::launcher
