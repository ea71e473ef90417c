// The CPUs that mpirun's --map-by and --bind-to ask for, which take no account of GPUs. Pure functions.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/layout.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

/// How many of each Level the machine has, at least 1.
std::vector<int> count_parts(const placement::Machine& machine);

/// Replaces the cores and memory in a seat's plan. `rules.bind` must be set.
void bind_as_asked(placement::Plan& plan, const placement::Machine& machine, const Mapping& rules,
                   const NodeAssignment& node);

}  // namespace rankrun::launcher
