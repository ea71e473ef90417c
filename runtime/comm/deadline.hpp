// When a call must give up.
#pragma once

#include <algorithm>
#include <chrono>

namespace rankrun::comm {

using Clock = std::chrono::steady_clock;

/// Cuts a limit such as milliseconds::max() down to one that the clock's arithmetic can hold.
inline std::chrono::milliseconds representable(std::chrono::milliseconds limit) {
    return std::clamp<std::chrono::milliseconds>(limit, {}, std::chrono::years(50));
}

/// The time runs from the first question, so that a call which never has to wait never reads the clock.
class Deadline {
public:
    /// `activity` completes "waiting for rank 3 in ...".
    Deadline(std::chrono::milliseconds limit, const char* activity) : limit_(limit), activity_(activity) {}

    Clock::duration left(Clock::time_point now) {
        if (end_ == Clock::time_point()) end_ = now + representable(limit_);
        return end_ - now;
    }
    bool passed(Clock::time_point now) { return left(now) <= Clock::duration::zero(); }
    double seconds() const { return std::chrono::duration<double>(limit_).count(); }
    const char* activity() const { return activity_; }

private:
    std::chrono::milliseconds limit_;
    const char* activity_;
    Clock::time_point end_;
};

}  // namespace rankrun::comm
