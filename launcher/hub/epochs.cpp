#include "hub/epochs.hpp"

#include <algorithm>

namespace rankrun::launcher {

Epochs::Epochs(int ranks) {
    for (int rank = 0; rank < ranks; ++rank) members_[rank];
}

Epochs::News Epochs::fail(const std::vector<int>& ranks, bool replaced) {
    for (const int rank : ranks) {
        const auto place = std::lower_bound(failed_.begin(), failed_.end(), rank);
        if (place == failed_.end() || *place != rank) failed_.insert(place, rank);
        left_.erase(rank);
        if (replaced) {
            Member& member = members_[rank];
            member = {.incarnation = member.incarnation + 1, .newcomer = true};
        } else {
            members_.erase(rank);
        }
    }
    return revoke();
}

Epochs::News Epochs::join(int rank, const control::Join& join) {
    const auto member = members_.find(rank);
    if (member == members_.end() || join.epoch != epoch_) return std::nullopt;
    member->second.address = join.address;
    return revoked_ ? News() : revoke();
}

void Epochs::vote(int rank, const control::Vote& vote) {
    const auto member = members_.find(rank);
    if (member != members_.end() && vote.epoch == epoch_) member->second.vote = vote.yes;
}

void Epochs::leave(int rank) {
    if (auto member = members_.extract(rank)) left_.insert(std::move(member));
    anyone_left_ = true;
}

void Epochs::enter(int rank) {
    if (const auto member = left_.extract(rank))
        members_[rank] = {.incarnation = member.mapped().incarnation};
    anyone_left_ = anyone_left_ && !left_.empty();
}

Epochs::News Epochs::settle() {
    // settle() runs after every rank's message. To avoid scanning all members each time, the search resumes
    // at the rank that was missing last time.
    const auto all = [this](auto test) {
        const auto start = members_.lower_bound(last_missing_);
        auto missing = std::find_if_not(start, members_.end(), test);
        if (missing == members_.end()) missing = std::find_if_not(members_.begin(), members_.end(), test);
        if (missing != members_.end()) last_missing_ = missing->first;
        return missing == members_.end();
    };
    if (members_.empty()) return std::nullopt;
    if (!revoked_) {
        if (!all([](const auto& entry) { return entry.second.vote.has_value(); })) return std::nullopt;
        const bool yes = left_.empty() && all([](const auto& entry) { return *entry.second.vote; });
        for (auto& [rank, member] : members_) member.vote.reset();
        return control::Verdict{epoch_, yes};
    }
    if (!all([](const auto& entry) { return entry.second.address.has_value(); }) || stranded() > 0)
        return std::nullopt;
    control::Epoch next{++epoch_, {}};
    for (auto& [rank, member] : members_) {
        next.members.push_back({rank, member.incarnation, std::move(*member.address)});
        member = {.incarnation = member.incarnation};
    }
    revoked_ = false;
    failed_.clear();
    left_.clear();
    return next;
}

std::vector<int> Epochs::awaited() const {
    std::vector<int> ranks;
    for (const auto& [rank, member] : members_) {
        if (revoked_ && !member.address) ranks.push_back(rank);
    }
    return ranks;
}

int Epochs::stranded() const {
    const bool alone = anyone_left_ &&
                       std::ranges::all_of(members_, [](const auto& entry) { return entry.second.newcomer; });
    return alone ? static_cast<int>(members_.size()) : 0;
}

control::Revoke Epochs::revoke() {
    revoked_ = true;
    return {epoch_, failed_};
}

}  // namespace rankrun::launcher
