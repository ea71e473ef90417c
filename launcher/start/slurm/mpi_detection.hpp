// Detects which MPI a program uses. An MPI program that finds no usable PMI silently runs as many separate
// jobs of one rank each. lacks_pmi() predicts that from the libraries that the program links and from what
// the step's --mpi offers.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Whether the command's MPI would find no usable PMI in this step. Programs among the first arguments are
/// checked too, as in "numactl -l ./app". This cannot see into scripts, nor detect an MPI that is linked
/// statically or loaded at run time.
bool lacks_pmi(const std::vector<std::string>& command, const os::Environment& environment);

enum class MpiKind { unknown, open_mpi_4, open_mpi_5, mpich };
/// Returns the MPI that the command links. It has the same limits as lacks_pmi().
MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment);

}  // namespace rankrun::launcher
