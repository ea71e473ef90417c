#include "link/liveness.hpp"

#include <algorithm>

namespace rankrun::launcher {
namespace {

constexpr int kBeatsOfLease = 8;
constexpr int kBeatsUntilProbes = 3;  // an answer can take two
constexpr int kBeatsOfProbes = 20;    // by then TCP has tried again, and the link itself is broken

}  // namespace

void Lease::confirm(Time asked, bool on_link) {
    heard();
    confirmed_ = std::max(confirmed_, asked);
    if (!on_link || asked <= confirmed_on_link_) return;
    confirmed_on_link_ = asked;
    unanswered_ticks_ = 0;
}

Lease::Duties Lease::tick(Time now) {
    const int unanswered_beats = ++unanswered_ticks_ / kTicksPerBeat;
    return {
        .ping = ++ticks_ % kTicksPerBeat == 0,
        .probe = (unanswered_beats >= kBeatsUntilProbes || !valid(now)) && unanswered_beats < kBeatsOfProbes,
        .give_up = ++silent_ticks_ >= kBeatsUntilAgentGivesUp * kTicksPerBeat};
}

bool Lease::valid(Time now) const {
    return now - confirmed_ < beat_ * kBeatsOfLease;
}

}  // namespace rankrun::launcher
