// When the two ends of a link give each other up. A beat is a tenth of the link's time-out, and each end
// pings once a beat. Silence is counted in beats, not read off a clock, so that a job which was suspended as
// a whole does not wake to find its links lost.
//
// The hub may go on without a launcher after 10 silent beats, so by then its ranks must not run:
//
// - An agent gives up after 7, and kills them.
// - One that was frozen has not counted. So pings carry its clock, and the hub returns it. A time that has
// come
//   back is a lease, since the hub cannot give up until 10 beats after it. Without one, the agent pauses.
//
// TCP doubles its pause after each try, so a link can stay silent for twice as long as the network was down.
// An agent whose pings go unanswered therefore also asks through probes: new connections, which start afresh.
#pragma once

#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kBeatsUntilHubGivesUp = 10;
constexpr int kBeatsUntilAgentGivesUp = 7;
/// From the meeting to an open link; discovery on a slow node happens in this time too.
constexpr int kBeatsToArrive = 60;

/// The hub's count for one launcher.
class Silence {
public:
    void heard() { beats_ = -1; }
    /// Call once a beat. True if it is time to give up.
    bool beat() { return ++beats_ >= kBeatsUntilHubGivesUp; }

private:
    int beats_ = -1;
};

/// An agent's view of the hub.
class Lease {
public:
    static constexpr int kTicksPerBeat = 2;
    struct Duties {
        bool ping = false, probe = false, give_up = false;
    };

    /// `now` is before the agent says that it has arrived.
    Lease(Clock::duration beat, Time now) : beat_(beat), confirmed_(now), confirmed_on_link_(now) {}

    /// Any bytes have come on the link.
    void heard() { silent_ticks_ = -1; }
    void confirm(Time asked, bool on_link);
    Duties tick(Time now);
    /// Whether the hub still counts on this launcher for certain, until the next tick at least.
    bool valid(Time now) const;

private:
    Clock::duration beat_;
    Time confirmed_, confirmed_on_link_;
    unsigned ticks_ = 0;
    int silent_ticks_ = -1, unanswered_ticks_ = 0;
};

}  // namespace rankrun::launcher
