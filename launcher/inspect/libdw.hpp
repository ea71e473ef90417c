// All use of elfutils' libdw, which is loaded at the first call.
#pragma once

#include "inspect/unwinder.hpp"

namespace rankrun::launcher {

/// Empty if it can be used.
std::string why_no_unwinder();

/// The processes must still exist, as their libraries are found through /proc.
std::vector<std::vector<Stack>> unwind_with_libdw(const std::vector<Sampled>& processes);

}  // namespace rankrun::launcher
