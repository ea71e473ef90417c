// An MPI program that finds no PMI which it can use runs as many jobs of one rank, and says nothing. This
// tells beforehand, from the libraries that it links and from what the step's --mpi offers.
#pragma once

#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Also looks at programs among the first arguments, as in "numactl -l ./app". It cannot see into scripts,
/// nor an MPI that is linked statically or loaded later.
bool lacks_pmi(const std::vector<std::string>& command, const os::Environment& environment);

enum class MpiKind { unknown, open_mpi_4, open_mpi_5, mpich };
/// By the same means.
MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment);

}  // namespace rankrun::launcher
