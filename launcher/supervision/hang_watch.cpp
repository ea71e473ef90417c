#include "supervision/hang_watch.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kTicksPerLimit = 8;

}  // namespace

HangWatch::HangWatch(EventLoop& loop, Duration limit, std::function<void(int)> on_hang)
    : limit_(limit), on_hang_(std::move(on_hang)), timer_(loop, [this] { tick(); }) {}

Duration HangWatch::heartbeat() const {
    return limit_.count() == 0 ? limit_ : std::max(limit_ / 5, Duration(1));
}

void HangWatch::expect_heartbeats(int rank, bool expected) {
    update(rank, &Suspect::beats, expected);
}

void HangWatch::stopped(int rank, bool is_stopped) {
    update(rank, &Suspect::stopped, is_stopped);
}

void HangWatch::heard(int rank) {
    if (const auto suspect = suspects_.find(rank); suspect != suspects_.end())
        suspect->second.silent_ticks = 0;
}

void HangWatch::update(int rank, bool Suspect::*reason, bool value) {
    if (limit_.count() == 0) return;
    Suspect& suspect = suspects_[rank];
    suspect.*reason = value;
    if (!suspect.beats && !suspect.stopped) return forget(rank);
    if (!timer_.active()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
}

void HangWatch::tick() {
    std::vector<int> hung;
    for (auto& [rank, suspect] : suspects_) {
        suspect.silent_ticks = paused_ ? 0 : suspect.silent_ticks + 1;
        if (suspect.silent_ticks > kTicksPerLimit) hung.push_back(rank);
    }
    for (const int rank : hung) {
        forget(rank);
        on_hang_(rank);
    }
    if (!suspects_.empty()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
}

}  // namespace rankrun::launcher
