// The file in which a PyTorch program that uses @record leaves its exception.
#pragma once

#include "job/events.hpp"

namespace rankrun::launcher {

/// Fills in the error of a rank that has died, if it left one of 1 MiB at most, and removes the file.
void take_error_file(const std::string& path, RankEnded& ended);

}  // namespace rankrun::launcher
