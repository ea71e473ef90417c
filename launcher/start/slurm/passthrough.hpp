// Passthrough: a task of an srun step takes its GPU and cores, and becomes the program.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// Returns only by throwing.
[[noreturn]] void run_passthrough(const JobSpec& spec, const Context& context,
                                  const os::Environment& inherited);

}  // namespace rankrun::launcher
