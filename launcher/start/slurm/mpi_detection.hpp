// Detects which MPI a program uses. An MPI program that finds no usable PMI silently runs as many separate
// jobs of one rank each. lacks_pmi() predicts that from the libraries that the program links and from what
// the step's --mpi offers.
#pragma once

#include <string>
#include <vector>

#include "job/app.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Whether the app's MPI would find no usable PMI in this step. Programs among the first arguments are
/// checked too, as in "numactl -l ./app", and so are those that its scripts name by path. This cannot detect
/// an MPI that is linked statically, nor one that is loaded at run time except by mpi4py.
bool lacks_pmi(const App& app, const os::Environment& environment);

enum class MpiKind { unknown, open_mpi_4, open_mpi_5, mpich };
/// Returns the MPI that the command links. It does not look into scripts.
MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment);

}  // namespace rankrun::launcher
