#include "cli/mpirun/original.hpp"

#include <algorithm>

#include "os/text.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxCheckedWords = 16;

bool any_matches(const std::map<std::string, std::string>& libraries, os::Patterns patterns) {
    return std::ranges::any_of(libraries,
                               [patterns](const auto& each) { return os::matches(each.first, patterns); });
}

}  // namespace

std::optional<Original> linked_mpi(const std::vector<std::string>& command,
                                   const os::Environment& environment) {
    for (std::size_t word = 0; word < std::min(command.size(), kMaxCheckedWords); ++word) {
        const auto libraries = libraries_of(command[word], environment);
        if (any_matches(libraries, {"libopen-rte*"})) return Original::open_mpi_4;
        if (any_matches(libraries, {"libopen-pal*"})) return Original::open_mpi_5;
        if (any_matches(libraries, {"libmpi.so*", "libmpich.so*"})) return Original::hydra;
    }
    return std::nullopt;
}

std::optional<InstalledMpirun> installed_mpirun(const os::Environment& environment) {
    for (const std::string& folder : os::split(environment.text("PATH"), ':')) {
        if (::access((folder + "/mpirun").c_str(), X_OK) != 0) continue;
        std::error_code unknown;
        const std::filesystem::path file = std::filesystem::canonical(folder + "/mpirun", unknown);
        const std::string name = file.filename();
        if (name.starts_with("rankrun")) continue;
        const std::filesystem::path prefix = file.parent_path().parent_path();
        const std::filesystem::path settings = prefix == "/usr" ? "/etc/openmpi" : prefix / "etc";
        if (name.ends_with("hydra")) return {{Original::hydra, prefix / "etc"}};
        if (name == "orterun") return {{Original::open_mpi_4, settings}};
        if (::access((prefix / "bin/ompi_info").c_str(), X_OK) == 0)
            return {{Original::open_mpi_5, settings}};
        break;
    }
    return std::nullopt;
}

}  // namespace rankrun::launcher
