// Time, as values. Only io/ and the folders above it read the clock.
#pragma once

#include <chrono>

namespace rankrun::launcher {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::milliseconds;

}  // namespace rankrun::launcher
