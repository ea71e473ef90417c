// Turns signals into events. Both of a launcher's processes block the signals that they handle, and read them
// from a descriptor. Signals from outside go to the front, which relays each one to the agent.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <list>
#include <optional>

#include "io/event_loop.hpp"
#include "job/exit_codes.hpp"

namespace rankrun::launcher {

/// Blocks the handled signals, and resets the signal state that was inherited. Under nohup, SIGHUP stays
/// ignored.
void take_over_signals();

/// This signal tells the launchers of a Slurm step that one of them will not join the rendezvous. Any other
/// process ignores it.
constexpr int kCancelRendezvous = SIGURG;
bool rendezvous_is_cancelled();

/// Returns a pending stop signal (one of kStopSignals), also one that the front has relayed, or 0 if there is
/// none.
int pending_stop_signal();

struct Signal {
    /// `ssh` means the starter, which started this launcher over ssh. Like Slurm, the starter signals all of
    /// the job's launchers.
    enum class Source { process, terminal, slurm, ssh };
    int number = 0;
    Source source = Source::process;
    bool relayed = false;    ///< the signal came through the front
    bool delivered = false;  ///< Slurm has sent the signal to the ranks as well
    pid_t sender = 0;        ///< for SIGCHLD, the first child that changed state
};

os::UniqueFd open_signal_descriptor();
std::optional<Signal> read_signal(int descriptor);
void relay_signal(pid_t agent, const Signal& signal);

/// Receives the agent's signals. It reports each one once, even if it arrives both directly and through the
/// front.
///
/// Depending on how a site tracks processes, Slurm signals either the task alone or all of its descendants.
/// The agent is a descendant, like the ranks. So if a signal from Slurm reaches the agent directly, it has
/// reached the ranks too.
class SignalInbox {
public:
    using Handler = std::function<void(const Signal&)>;
    SignalInbox(EventLoop& loop, Handler handler);

private:
    struct Unpaired {
        Signal signal;
        Clock::time_point arrived;
        bool held;
    };
    void read_all();
    void receive(Signal signal);
    void release_held();

    Handler handler_;
    os::UniqueFd descriptor_;
    Watch readable_;
    Timer hold_;
    std::list<Unpaired> unpaired_;
};

}  // namespace rankrun::launcher
