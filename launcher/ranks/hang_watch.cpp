#include "ranks/hang_watch.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kTicksPerLimit = 8;

}  // namespace

HangWatch::HangWatch(EventLoop& loop, Duration limit, std::function<void(ProcId)> on_hang)
    : limit_(limit), on_hang_(std::move(on_hang)), timer_(loop, [this] { tick(); }) {}

Duration HangWatch::heartbeat() const {
    return limit_.count() == 0 ? limit_ : std::max(limit_ / 5, Duration(1));
}

void HangWatch::expect_heartbeats(ProcId id, bool expected) {
    update(id, &Suspect::beats, expected);
}

void HangWatch::stopped(ProcId id, bool is_stopped) {
    update(id, &Suspect::stopped, is_stopped);
}

void HangWatch::heard(ProcId id) {
    if (const auto suspect = suspects_.find(id); suspect != suspects_.end()) suspect->second.silent_ticks = 0;
}

void HangWatch::update(ProcId id, bool Suspect::*reason, bool value) {
    if (limit_.count() == 0) return;
    Suspect& suspect = suspects_[id];
    suspect.*reason = value;
    if (!suspect.beats && !suspect.stopped) return forget(id);
    if (!timer_.active()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
}

void HangWatch::tick() {
    std::vector<ProcId> hung;
    for (auto& [id, suspect] : suspects_) {
        suspect.silent_ticks = paused_ ? 0 : suspect.silent_ticks + 1;
        if (suspect.silent_ticks > kTicksPerLimit) hung.push_back(id);
    }
    for (const ProcId id : hung) {
        forget(id);
        on_hang_(id);
    }
    if (!suspects_.empty()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
}

}  // namespace rankrun::launcher
