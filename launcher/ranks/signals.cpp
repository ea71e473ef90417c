#include "ranks/signals.hpp"

#include <sys/signalfd.h>

#include <algorithm>
#include <array>

#include "os/system_error.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::array kOtherSignals{SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,  SIGABRT,
                                   SIGPWR,  SIGTSTP, SIGCONT, SIGWINCH, SIGCHLD};
constexpr auto kSlurmHold = std::chrono::milliseconds(250);
constexpr auto kPairWindow = std::chrono::milliseconds(500);

// The front relays signals inside a real-time signal, because those queue instead of merging, and carry a
// value. The value's low byte is the signal's number, and the bits above it are its source.
int relay_carrier() {
    return SIGRTMIN;
}

bool hangup_is_ignored() {
    struct sigaction action {};
    ::sigaction(SIGHUP, nullptr, &action);
    return action.sa_handler == SIG_IGN;
}

sigset_t handled_signals() {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : kStopSignals) sigaddset(&set, signal);
    for (const int signal : kOtherSignals) sigaddset(&set, signal);
    for (int signal = relay_carrier(); signal <= SIGRTMAX; ++signal) sigaddset(&set, signal);
    if (hangup_is_ignored()) sigdelset(&set, SIGHUP);
    return set;
}

// A relayed signal can be read only by taking it, so this puts all of them back.
int relayed_stop_signal() {
    sigset_t carrier;
    sigemptyset(&carrier);
    sigaddset(&carrier, relay_carrier());
    std::vector<sigval> taken;
    const timespec at_once{};
    for (siginfo_t info{}; ::sigtimedwait(&carrier, &info, &at_once) > 0;) taken.push_back(info.si_value);
    int found = 0;
    for (const sigval& value : taken) {
        ::sigqueue(::getpid(), relay_carrier(), value);
        if (is_stop_signal(value.sival_int & 0xff)) found = value.sival_int & 0xff;
    }
    return found;
}

}  // namespace

void take_over_signals() {
    sigset_t blocked = handled_signals();
    sigaddset(&blocked, kCancelRendezvous);
    ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // if SIGCHLD were ignored, exit codes would be lost
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
}

bool rendezvous_is_cancelled() {
    sigset_t pending;
    ::sigpending(&pending);
    return sigismember(&pending, kCancelRendezvous) == 1;
}

int pending_stop_signal() {
    sigset_t pending;
    ::sigpending(&pending);
    for (const int signal : kStopSignals) {
        if (sigismember(&pending, signal) == 1) return signal;
    }
    return sigismember(&pending, relay_carrier()) == 1 ? relayed_stop_signal() : 0;
}

os::UniqueFd open_signal_descriptor() {
    const sigset_t handled = handled_signals();
    os::UniqueFd descriptor(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!descriptor) throw os::SystemError("cannot watch signals");
    return descriptor;
}

std::optional<Signal> read_signal(int descriptor) {
    signalfd_siginfo info{};
    if (::read(descriptor, &info, sizeof info) != sizeof info) return std::nullopt;
    Signal signal{.number = static_cast<int>(info.ssi_signo), .sender = static_cast<pid_t>(info.ssi_pid)};
    if (signal.number == relay_carrier()) {
        signal.number = info.ssi_int & 0xff;
        signal.source = static_cast<Signal::Source>(info.ssi_int >> 8);
        signal.relayed = true;
    } else if (info.ssi_code == SI_KERNEL) {
        // The terminal's keys signal the whole foreground group, but a hang-up may reach only the session
        // leader.
        if (signal.number != SIGHUP) signal.source = Signal::Source::terminal;
    } else if (signal.number != SIGCHLD && describe_process(signal.sender).name.starts_with("slurmstepd")) {
        signal.source = Signal::Source::slurm;
    }
    return signal;
}

void relay_signal(pid_t agent, const Signal& signal) {
    sigval value{};
    value.sival_int = signal.number | static_cast<int>(signal.source) << 8;
    // sigqueue() fails if the signal queue is full.
    if (::sigqueue(agent, relay_carrier(), value) != 0) ::kill(agent, signal.number);
}

SignalInbox::SignalInbox(EventLoop& loop, Handler handler)
    : handler_(std::move(handler)),
      descriptor_(open_signal_descriptor()),
      readable_(loop, descriptor_.get(), Watch::For::reading, [this] { read_all(); }),
      hold_(loop, [this] { release_held(); }) {
    readable_.start();
}

// SIGCHLD is handled last, so that ranks are not blamed for dying of a signal that was meant for the whole
// job.
void SignalInbox::read_all() {
    std::optional<Signal> child;
    while (const auto signal = read_signal(descriptor_.get())) {
        if (signal->number != SIGCHLD) {
            receive(*signal);
        } else if (!child) {
            child = signal;
        }
    }
    if (child) handler_(*child);
}

void SignalInbox::receive(Signal signal) {
    const auto now = Clock::now();
    const bool from_slurm = signal.source == Signal::Source::slurm;
    signal.delivered = from_slurm && !signal.relayed;

    unpaired_.remove_if([now](const Unpaired& old) { return !old.held && now - old.arrived > kPairWindow; });
    const auto twin = std::ranges::find_if(unpaired_, [&signal](const Unpaired& other) {
        return other.signal.number == signal.number && other.signal.relayed != signal.relayed;
    });
    if (twin != unpaired_.end()) {
        const bool reported = !twin->held;
        unpaired_.erase(twin);
        if (!reported) handler_(signal);
        return;
    }
    const bool hold = from_slurm && signal.relayed;
    unpaired_.push_back({signal, now, hold});
    if (hold) {
        hold_.start(kSlurmHold);
    } else {
        handler_(signal);
    }
}

void SignalInbox::release_held() {
    for (Unpaired& entry : unpaired_) {
        if (std::exchange(entry.held, false)) handler_(entry.signal);
    }
}

}  // namespace rankrun::launcher
