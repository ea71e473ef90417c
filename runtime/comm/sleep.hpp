// Sleeping on descriptors.
#pragma once

#include <poll.h>

#include <span>

#include "deadline.hpp"

namespace rankrun::comm {

/// After this, a wait looks for reasons to give up that no descriptor signals.
constexpr std::chrono::milliseconds kLongestSleep{100};

/// Returns when one of them is ready, after `longest`, or on a signal. Negative descriptors are ignored.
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
