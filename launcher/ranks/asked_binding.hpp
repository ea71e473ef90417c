// Computes the CPU binding that mpirun's --map-by and --bind-to ask for, which ignores where the GPUs are.
// These are pure functions.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/layout.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

/// Returns, for each Level, how many such parts (packages, cores and so on) the machine has; at least 1.
std::vector<int> count_parts(const placement::Machine& machine);

/// Replaces the CPU and memory binding in the plan of a node assignment. `rules.bind` must be set. Throws
/// Error if the machine lacks what the rules name.
void bind_as_asked(placement::Plan& plan, const placement::Machine& machine, const Mapping& rules,
                   const NodeAssignment& node, const std::vector<App>& apps);

/// Lets every rank of the plan use all of the machine's CPUs and memory.
void leave_unbound(placement::Plan& plan, const placement::Machine& machine);

}  // namespace rankrun::launcher
