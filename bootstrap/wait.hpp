// A wait with a deadline that the caller can interrupt, and the words for who did not come.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

/// How long a participant whose deadline has passed spends on learning who is missing.
constexpr Duration kInquiry{1000};

class Wait {
public:
    Wait(Duration limit, std::function<bool()> interrupted);

    /// A new wait that the same caller can interrupt.
    Wait another(Duration limit) const { return {limit, interrupted_}; }

    /// False once the deadline has passed. Throws Interrupted if the caller wants that.
    bool goes_on() const;
    /// How long to block before asking goes_on() again.
    Duration slice() const;
    /// Sleeps between two polls: briefly at first, and longer as the wait grows old.
    void pause() const;
    /// The limit in words, such as "30 s".
    std::string limit() const;

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point start_;
    Duration limit_;
    std::function<bool()> interrupted_;
};

/// "rank 2" or "ranks 1, 4-7", from ascending ranks.
std::string name_members(std::string_view member, const std::vector<int>& ranks);

/// "rank 2 never arrived within 30 s".
std::string never_arrived(std::string_view member, const std::vector<int>& ranks, std::string_view limit);

}  // namespace rankrun::bootstrap
