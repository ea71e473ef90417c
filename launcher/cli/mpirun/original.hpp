// Finds out which MPI's launcher rankrun stands in for, because each has other rules and reads other
// settings.
#pragma once

#include <filesystem>

#include "job/mapping.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the launcher of the MPI that the command links. Programs among the first arguments are checked
/// too, as in "numactl -l ./app". It does not look into scripts.
std::optional<Original> linked_mpi(const std::vector<std::string>& command,
                                   const os::Environment& environment);

struct InstalledMpirun {
    Original original;
    std::filesystem::path settings;  ///< the folder with its site-wide configuration
};
/// Returns the first mpirun on PATH that is not rankrun, if that is of a known kind.
std::optional<InstalledMpirun> installed_mpirun(const os::Environment& environment);

}  // namespace rankrun::launcher
