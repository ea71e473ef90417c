// Reads the file in which a PyTorch program that uses @record leaves its exception.
#pragma once

#include "job/events.hpp"

namespace rankrun::launcher {

/// Copies a dead rank's error from the file into `ended`, and removes the file. Does nothing if the file is
/// missing or larger than 1 MiB.
void take_error_file(const std::string& path, RankEnded& ended);

}  // namespace rankrun::launcher
