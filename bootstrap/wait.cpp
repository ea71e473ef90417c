#include "wait.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <thread>

namespace rankrun::bootstrap {
namespace {

constexpr Duration kSlice{50};
constexpr Duration kLongestWait = std::chrono::hours(24 * 365 * 100);  // Duration::max() would overflow

}  // namespace

Wait::Wait(Duration limit, std::function<bool()> interrupted)
    : start_(Clock::now()),
      limit_(std::clamp(limit, Duration::zero(), kLongestWait)),
      interrupted_(std::move(interrupted)) {}

bool Wait::goes_on() const {
    if (interrupted_ && interrupted_())
        throw Interrupted("interrupted while waiting for the rest of the job");
    return Clock::now() - start_ < limit_;
}

Duration Wait::slice() const {
    return std::clamp(std::chrono::ceil<Duration>(start_ + limit_ - Clock::now()), Duration::zero(), kSlice);
}

void Wait::pause() const {
    // Sleep for an eighth of the time waited so far, so that polling lengthens a wait by at most an eighth.
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>((Clock::now() - start_) / 8, std::chrono::microseconds(50), kSlice));
}

std::string Wait::limit() const {
    return fmt::format("{:g} s", std::chrono::duration<double>(limit_).count());
}

std::string name_members(std::string_view member, const std::vector<int>& ranks) {
    constexpr int kMostRanges = 12;
    std::string text = fmt::format("{}{}", member, ranks.size() == 1 ? "" : "s");
    std::size_t first = 0;
    for (int ranges = 0; first < ranks.size(); ++ranges) {
        if (ranges == kMostRanges) return fmt::format("{} and {} more", text, ranks.size() - first);
        std::size_t last = first;
        while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
        text += fmt::format("{}{}", first == 0 ? " " : ", ", ranks[first]);
        if (last > first) text += fmt::format("-{}", ranks[last]);
        first = last + 1;
    }
    return text;
}

std::string never_arrived(std::string_view member, const std::vector<int>& ranks, std::string_view limit) {
    return fmt::format("{} never arrived within {}", name_members(member, ranks), limit);
}

}  // namespace rankrun::bootstrap
