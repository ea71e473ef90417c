// The only code that uses elfutils' libdw. The library is loaded at the first call.
#pragma once

#include "inspect/unwinder.hpp"

namespace rankrun::launcher {

/// Returns why libdw cannot be used, or "" if it can.
std::string why_no_unwinder();

/// Unwinds every snapshot. The processes must still exist, because their libraries are found through /proc.
std::vector<std::vector<Stack>> unwind_with_libdw(const std::vector<Sampled>& processes);

}  // namespace rankrun::launcher
