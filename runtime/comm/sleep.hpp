// Helpers that sleep until a file descriptor is ready.
#pragma once

#include <poll.h>

#include <span>

#include "deadline.hpp"

namespace rankrun::comm {

/// The longest that a wait sleeps before it checks for the failures that no descriptor signals.
constexpr std::chrono::milliseconds kLongestSleep{100};

/// Sleeps until a descriptor is ready, `longest` has passed or a signal arrives. Ignores negative
/// descriptors.
inline void sleep_on(std::span<pollfd> watched, Clock::duration longest) {
    const std::chrono::nanoseconds time = std::max(longest, Clock::duration::zero());
    const timespec limit{time.count() / std::nano::den, time.count() % std::nano::den};
    ::ppoll(watched.data(), watched.size(), &limit, nullptr);
}

inline void sleep_on(int fd, short events, Clock::duration longest) {
    pollfd watched{fd, events, 0};
    sleep_on({&watched, 1}, longest);
}

}  // namespace rankrun::comm
