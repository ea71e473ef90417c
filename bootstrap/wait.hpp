// An interruptible wait with a deadline, and helpers for messages that name the missing participants.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

/// After its deadline has passed, how much longer a participant waits to learn who is missing.
constexpr Duration kDiagnosisTime{1000};

class Wait {
public:
    Wait(Duration limit, std::function<bool()> interrupted);

    /// Returns a new wait with its own limit and the same `interrupted` callback.
    Wait another(Duration limit) const { return {limit, interrupted_}; }

    /// Returns false once the deadline has passed. Throws Interrupted if the callback returns true.
    bool goes_on() const;
    /// Returns how long the caller may block before it calls goes_on() again.
    Duration slice() const;
    /// Sleeps between two polls: briefly at first, and longer the longer the wait has lasted.
    void pause() const;
    /// Returns the time limit as text, such as "30 s".
    std::string limit() const;

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point start_;
    Duration limit_;
    std::function<bool()> interrupted_;
};

/// Formats ranks, which must be ascending, as in "rank 2" or "ranks 1, 4-7".
std::string name_members(std::string_view member, const std::vector<int>& ranks);

/// Returns a message such as "rank 2 never arrived within 30 s".
std::string never_arrived(std::string_view member, const std::vector<int>& ranks, std::string_view limit);

}  // namespace rankrun::bootstrap
