// The variables that a rank would have from mpirun or torchrun, where they differ from rankrun's own.
#pragma once

#include "ranks/variables.hpp"

namespace rankrun::launcher {

/// Call after all else has been assigned.
void assign_as_dialect(Assignment& assignment, const JobSpec& spec, const Launch& launch, const App& app);

}  // namespace rankrun::launcher
