// Detects which MPI a program uses, because each MPI's own mpirun has other defaults.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

enum class MpiKind { unknown, open_mpi_4, open_mpi_5, mpich };
/// Returns the MPI that the command links. Programs among the first arguments are checked too, as in
/// "numactl -l ./app". It does not look into scripts.
MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment);

}  // namespace rankrun::launcher
