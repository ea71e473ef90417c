#include "hub/outlived.hpp"

#include <utility>

namespace rankrun::launcher {

void OutlivedFailures::add(const RankEnded& ended, Time hold_until) {
    if (ended.stopped || !is_secondary(ended)) {
        free_.push_back(ended.rank);
        if (!ended.stopped) add(failure_of(ended));
        return;
    }
    held_.push_back(ended.rank);
    if (secondary_) return;
    secondary_ = failure_of(ended);
    held_until_ = hold_until;
}

OutlivedFailures::Due OutlivedFailures::take_due(Time now, int live) {
    constexpr int kMaxNamed = 5;
    const bool has_cause = named_ > 0 || !to_name_.empty();
    if (secondary_ && (has_cause || live == 0 || now >= held_until_)) {
        if (!has_cause) add(*secondary_);
        free_.insert(free_.end(), held_.begin(), held_.end());
        held_.clear();
        secondary_.reset();
        held_until_.reset();
    }
    Due due{.ranks = std::exchange(free_, {})};
    for (const Failure& failure : std::exchange(to_name_, {})) {
        if (++named_ > kMaxNamed) break;
        std::string& text = due.messages.emplace_back(failure.headline);
        if (code_) continue;
        code_ = failure.code;
        if (live > 0)
            text += "; the other tasks are left to srun, which stops them only under --kill-on-bad-exit";
        text += failure.details;
    }
    return due;
}

}  // namespace rankrun::launcher
