#include "hub/absentees.hpp"

#include <fmt/core.h>
#include <utility>

#include "diagnosis/hang.hpp"
#include "diagnosis/stderr_tail.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {

bool Absentees::note(const RankEnded& ended) {
    if (ended.job > 0) return false;
    if (ended.reason == Reason::none) {
        if (finished_.empty()) first_finished_ = ended;
        finished_.push_back(ended.id());
        return false;
    }
    const std::string said = ended.error + ended.stderr_tail;
    if (!is_secondary(ended) || !shows_missing_rank(said)) return false;
    if (waiters_.empty()) {
        code_ = ended.code;
        may_follow_an_exit_ = may_follow_an_exit(said);
    }
    waiters_.insert(ended.id());
    return shows_timeout(said) && !std::exchange(has_timeout_, true);
}

std::optional<Failure> Absentees::find_hung(QueryResult look) {
    std::erase_if(look.looks, [this](const RankLook& rank) {
        return rank.state == RankLook::State::ended || waiters_.contains(rank.owner);
    });
    const auto verdict =
        find_hang(look, {.is_certain = true, .timed_out = static_cast<int>(waiters_.size())});
    if (!verdict || verdict->owners.empty()) return std::nullopt;
    const auto is_named = [&verdict](ProcId id) {
        return std::binary_search(verdict->ranks.begin(), verdict->ranks.end(), id);
    };
    std::erase_if(look.groups, [&](const StackGroup& group) { return !is_named(group.ranks[0]); });
    std::string stacks = stacks_text(look.groups, "    ");
    if (!stacks.empty()) stacks.pop_back();
    // A rank that works does not hang. The others may not even have waited for it, if they form a group.
    if (std::ranges::any_of(look.looks,
                            [&](const RankLook& rank) { return rank.works && is_named(rank.id); })) {
        remark_ = "\nranks that were still working, and not waiting:\n" + stacks;
        return std::nullopt;
    }
    return Failure{Reason::hang,
                   code_,
                   verdict->owners,
                   verdict->host,
                   fmt::format("{}, and {} timed out waiting", verdict->cause,
                               ranks_text({waiters_.begin(), waiters_.end()})),
                   stacks.empty() ? "" : '\n' + stacks};
}

// If most ranks have finished, it is the others that have made one call too many.
std::optional<Failure> Absentees::find_early_exit(int live) const {
    if (!may_follow_an_exit_ || finished_.empty() || std::ssize(finished_) > std::ssize(waiters_) + live)
        return std::nullopt;
    const bool is_one = finished_.size() == 1;
    return Failure{Reason::exit, code_, finished_, is_one ? first_finished_.host : "",
                   fmt::format("{} exited with code 0 after {}, while {} still waited for {}",
                               is_one ? rank_text(first_finished_) : ranks_text(finished_),
                               duration_text(Duration(first_finished_.milliseconds)),
                               ranks_text({waiters_.begin(), waiters_.end()}), is_one ? "it" : "them")};
}

}  // namespace rankrun::launcher
