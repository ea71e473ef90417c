// The deadline of a blocking call.
#pragma once

#include <algorithm>
#include <chrono>

namespace rankrun::comm {

using Clock = std::chrono::steady_clock;

/// Clamps a limit such as milliseconds::max(), so that adding it to a time point cannot overflow.
inline std::chrono::milliseconds representable(std::chrono::milliseconds limit) {
    return std::clamp<std::chrono::milliseconds>(limit, {}, std::chrono::years(50));
}

/// The time starts at the first call of left() or passed(), so an operation that never waits never reads the
/// clock.
class Deadline {
public:
    /// `activity` names the call in error messages, as in "waited 5 s for rank 3 in barrier".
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
