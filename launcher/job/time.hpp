// Types for times and durations. Only io/ and the folders above it read the clock.
#pragma once

#include <chrono>
#include <initializer_list>
#include <optional>

namespace rankrun::launcher {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::milliseconds;

inline std::optional<Time> earliest(std::initializer_list<std::optional<Time>> times) {
    std::optional<Time> first;
    for (const auto& time : times) {
        if (time && (!first || *time < *first)) first = time;
    }
    return first;
}

}  // namespace rankrun::launcher
