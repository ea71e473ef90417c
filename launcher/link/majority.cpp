#include "link/majority.hpp"

#include <algorithm>

#include "link/liveness.hpp"

namespace rankrun::launcher {

Majority::Majority(Clock::duration beat, int voters, int own)
    : lease_(beat * kBeatsUntilAgentGivesUp - beat / 2),
      voters_(static_cast<std::size_t>(voters)),
      elected_(own == 0) {
    voters_.at(own).until = Time::max();
}

void Majority::confirm(int launcher, Time sent) {
    if (votes(launcher) && !voters_[launcher].lost)
        voters_[launcher].until = std::max(voters_[launcher].until, sent + lease_);
}

bool Majority::lose(int launcher, bool closed, Time now) {
    if (!votes(launcher)) return false;
    Voter& voter = voters_[launcher];
    voter = {.lost = true, .exited = closed && now < voter.until};
    until_ = Time::min();
    return voter.exited;
}

void Majority::note_exit(int launcher) {
    if (votes(launcher)) voters_[launcher] = {.lost = true, .exited = true};
}

long Majority::needed() const {
    const long living =
        std::count_if(voters_.begin(), voters_.end(), [](const Voter& each) { return !each.exited; });
    return elected_ ? (living + 1) / 2 : living / 2 + 1;
}

Time Majority::backed_until(Time now) {
    if (now < until_) return until_;
    std::vector<Time> leases;
    for (const Voter& voter : voters_) leases.push_back(voter.until);
    const auto last = leases.begin() + needed() - 1;
    std::nth_element(leases.begin(), last, leases.end(), std::greater<>());
    elected_ |= now < *last;
    return until_ = *last;
}

bool Majority::is_within_reach() const {
    return std::count_if(voters_.begin(), voters_.end(), [](const Voter& each) { return !each.lost; }) >=
           needed();
}

}  // namespace rankrun::launcher
