// Signals as events. Both launcher processes block the signals that they handle and read them from a
// descriptor. The front, which the outside world signals, relays each one to the agent.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <list>
#include <optional>

#include "io/event_loop.hpp"
#include "job/exit_codes.hpp"

namespace rankrun::launcher {

/// Blocks the handled signals and undoes what the caller may have left. SIGHUP stays ignored under nohup.
void take_over_signals();

/// Tells the launchers of a step that one of them will not come. Any other process ignores it.
constexpr int kCancelRendezvous = SIGURG;
bool rendezvous_is_cancelled();

/// A signal to stop that is waiting to be read, or 0.
int pending_stop_signal();

struct Signal {
    /// `ssh` is the rankrun that started this launcher by it, which tells all of the job's as Slurm does.
    enum class Source { process, terminal, slurm, ssh };
    int number = 0;
    Source source = Source::process;
    bool relayed = false;    ///< it came through the front
    bool delivered = false;  ///< Slurm has sent it to the ranks as well
    pid_t sender = 0;        ///< for SIGCHLD, the first child that changed state
};

os::UniqueFd open_signal_descriptor();
std::optional<Signal> read_signal(int descriptor);
void relay_signal(pid_t agent, const Signal& signal);

/// The agent's signals, each reported once although it may come both directly and through the front.
///
/// Depending on how a site tracks processes, Slurm signals the task alone or all of its descendants. The
/// agent is a descendant, like the ranks, so a signal from Slurm that reaches it directly has reached them
/// too.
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
