#include "ranks/rank_set.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

// Freeing a lot of memory, or a GPU's memory, can keep a killed process alive for a while.
constexpr auto kKillLimit = std::chrono::seconds(30);
constexpr auto kSweepInterval = std::chrono::milliseconds(20);
constexpr auto kLinger = std::chrono::milliseconds(250);  // for a rank's "| tee" to finish by itself

// Whether a signal stopped the process, as opposed to a ptrace stop, which this process causes when it reads
// a rank's stack.
bool is_stopped_by_signal(int status) {
    const int signal = WSTOPSIG(status);
    return status >> 16 == 0 &&
           (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU);
}

// The signals that programs use as messages go only to the rank itself, because they would kill a helper
// process that does not expect them.
bool is_for_descendants(int signal) {
    return signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGALRM && signal != SIGXCPU &&
           signal != SIGPWR && signal < SIGRTMIN;
}

Usage usage_in(const rusage& usage) {
    const auto microseconds = [](const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; };
    return {microseconds(usage.ru_utime), microseconds(usage.ru_stime), usage.ru_maxrss * 1024};
}

}  // namespace

RankSet::RankSet(EventLoop& loop, Duration grace, Handlers handlers)
    : loop_(loop),
      grace_(grace),
      handlers_(std::move(handlers)),
      timer_(loop, [this] { on_timer(); }),
      sweeper_(loop, [this] { advance(false); }) {}

void RankSet::add(ProcId id, pid_t pid, const Kind& kind) {
    Rank& process = ranks_[id];
    process.pid = pid;
    static_cast<Kind&>(process) = kind;
    process.started = Clock::now();
    by_pid_[pid] = id;
    if (held_) send(process, SIGSTOP, true);
}

void RankSet::forget(ProcId id) {
    if (const auto entry = ranks_.extract(id)) by_pid_.erase(entry.mapped().pid);
}

void RankSet::reap(pid_t first) {
    for (pid_t wanted = first > 0 ? first : -1;; wanted = -1) {
        int status = 0;
        rusage usage{};
        const pid_t pid = reap_child(wanted, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL, &usage);
        if (pid <= 0 && wanted == -1) break;
        if (pid > 0 && pid == helper_.first && (WIFEXITED(status) || WIFSIGNALED(status)))
            std::exchange(helper_, {}).second(exit_code_of(status));
        const auto entry = by_pid_.find(pid);
        if (entry == by_pid_.end()) continue;
        if (WIFSTOPPED(status) && !is_stopped_by_signal(status)) continue;
        if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
            handlers_.on_sign(entry->second, WIFSTOPPED(status) ? RankSign::stopped : RankSign::continued);
        } else {
            end(entry->second, status, usage_in(usage));
        }
    }
    advance(false);
}

void RankSet::note_gpu_memory(pid_t pid, std::int64_t bytes) {
    if (!by_pid_.contains(pid)) return;
    std::optional<std::int64_t>& most = ranks_.at(by_pid_[pid]).max_gpu_bytes;
    most = std::max(most.value_or(0), bytes);
}

void RankSet::end(ProcId id, int wait_status, std::optional<Usage> usage) {
    Rank& process = ranks_.at(id);
    // Kill the group right away, before its id can be reused.
    if (process.recovers && wait_status != 0 && !process.in_foreground) ::kill(-process.pid, SIGKILL);

    RankEnded ended{
        .job = id.job, .rank = id.rank, .pid = process.pid, .exit_code = exit_code_of(wait_status)};
    ended.milliseconds = std::chrono::round<Duration>(Clock::now() - process.started).count();
    const bool is_own_exit = process.ignores_stop && WIFEXITED(wait_status);
    ended.stopped = (phase_ != Phase::running || stop_signal_ != 0) && !is_own_exit;
    ended.usage = usage;
    ended.max_gpu_bytes = process.max_gpu_bytes;
    by_pid_.erase(process.pid);
    handlers_.on_death(ended);

    ended.code = ended.exit_code;
    if (process.verdict) {
        ended.reason = process.verdict->reason;
        ended.code = process.verdict->code;
        ended.what = process.verdict->what;
    } else if (WIFSIGNALED(wait_status)) {
        ended.reason = Reason::signal;
        ended.what = fmt::format("was killed by {}{}", signal_name(WTERMSIG(wait_status)),
                                 WCOREDUMP(wait_status) ? " (core dumped)" : "");
    } else if (ended.code != 0) {
        ended.reason = Reason::exit;
        ended.what = fmt::format("exited with code {}", ended.code);
    }
    ended.out_of_memory = ended.reason != Reason::none && !process.verdict && memory_kills_.take_one();
    if (ended.out_of_memory && ended.exit_code == exit_code_for_signal(SIGKILL)) {
        ended.what = fmt::format("ran out of memory{} and {}", memory_kills_.limit_text(), ended.what);
    } else if (ended.out_of_memory) {
        ended.what +=
            fmt::format(", when a process of the job had run out of memory{},", memory_kills_.limit_text());
    }
    ranks_.erase(id);
    handlers_.on_end(std::move(ended));
}

void RankSet::fail_rank(ProcId id, Reason reason, int code, const std::string& what) {
    const auto entry = ranks_.find(id);
    if (entry == ranks_.end() || entry->second.verdict) return;
    Rank& process = entry->second;
    process.verdict = RankEnded{.reason = reason, .code = code, .what = what};
    // A rank that is being reaped right now is already missing from by_pid_, and must not be signalled.
    if (by_pid_.contains(process.pid)) send(process, SIGKILL, true);
    // A rank can be stuck in the kernel with SIGKILL pending. It will never run again, so the job need not
    // wait for it beyond this limit.
    process.deadline.emplace(loop_, [this, id] {
        end(id, SIGKILL);
        advance(false);
    });
    process.deadline->start(kKillLimit);
}

void RankSet::send(const Rank& process, int signal, bool with_descendants) {
    if (signal == 0 || (held_ && signal == SIGCONT)) return;
    if (!with_descendants) {
        const bool has_no_trap = traps_only_other_signals_ && !is_for_descendants(signal);
        std::vector<pid_t> receivers =
            handlers_of(process.pid, signal, has_no_trap, process.was_made_to_ignore);
        if (receivers.empty()) receivers = {process.pid};
        for (const pid_t receiver : receivers) ::kill(receiver, signal);
        return;
    }
    if (process.in_foreground) {
        for (const Process& descendant : descendants_of(process.pid)) ::kill(descendant.pid, signal);
    }
    const bool to_group = !process.in_foreground;
    if (to_group) ::kill(-process.pid, signal);
    // The rank may have moved to another process group.
    if (!to_group || ::getpgid(process.pid) != process.pid) ::kill(process.pid, signal);
}

std::vector<ProcId> RankSet::signal(const RankList& chosen, int signal) {
    std::vector<ProcId> signalled;
    for (const auto& [id, process] : ranks_) {
        if (!chosen.has(id)) continue;
        send(process, signal, is_for_descendants(signal));
        signalled.push_back(id);
    }
    return signalled;
}

void RankSet::forward(const Signal& signal) {
    if (is_stop_signal(signal.number) || signal.number == SIGTSTP || signal.number == SIGCONT)
        suspended_ = signal.number == SIGTSTP;
    send_to_all(signal);
}

bool RankSet::handles(ProcId id, int signal) const {
    const pid_t pid = pid_of(id);
    return pid != 0 &&
           !handlers_of(pid, signal, traps_only_other_signals_, /*was_made_to_ignore=*/false).empty();
}

void RankSet::send_to_all(const Signal& signal) {
    const bool stopping = is_stop_signal(signal.number);
    if (stopping) stop_signal_ = signal.number;
    for (auto& [id, process] : ranks_) {
        const bool has_it =
            signal.delivered || (process.in_foreground && signal.source == Signal::Source::terminal);
        if (stopping && process.is_service && services_wait_ && !has_it) {
            withheld_ = signal.number;
        } else if (stopping) {
            send_stop(process, signal.number, has_it);
        } else if (!has_it) {
            send(process, signal.number, is_for_descendants(signal.number));
        }
    }
}

void RankSet::send_stop(Rank& process, int signal, bool has_it) {
    told_.insert(::getpgid(process.pid));
    process.ignores_stop = describe_process(process.pid).ignores(signal);
    if (!has_it) send(process, signal, /*with_descendants=*/true);
    send(process, SIGCONT, /*with_descendants=*/true);  // a stopped rank could not act on the signal
}

void RankSet::hold(bool held) {
    if (held == std::exchange(held_, held) || (!held && suspended_ && stop_signal_ == 0)) return;
    for (const auto& [id, process] : ranks_) send(process, held ? SIGSTOP : SIGCONT, true);
}

void RankSet::stop(const StopRanks& how, std::function<void(const std::vector<Process>&)> done) {
    done_ = std::move(done);
    if (!how.services_wait) release_services();
    if (phase_ != Phase::running) return;
    if ((how.save_signal != 0 || how.patient) && stop_signal_ == 0 && !ranks_.empty()) {
        for (const auto& [id, process] : ranks_) {
            if (!process.is_service || is_warning_signal(how.save_signal))
                send(process, how.save_signal, false);  // 0 sends nothing
        }
        phase_ = Phase::saving;
        timer_.start(grace_);
    } else if (how.signal == 0 && ranks_.empty() && stop_signal_ == 0) {
        phase_ = Phase::lingering;
        timer_.start(kLinger);
    } else {
        ask_to_stop(how.signal);
    }
    advance(false);
}

void RankSet::ask_to_stop(int signal) {
    // Bypass forward(), which would clear `suspended_`: a suspended job must stay suspended for the ranks
    // that start after these.
    if (signal != 0 && stop_signal_ == 0) send_to_all({.number = signal});
    phase_ = Phase::stopping;
    timer_.start(grace_);
}

void RankSet::release_services() {
    services_wait_ = false;
    if (withheld_ == 0) return;
    for (auto& [id, process] : ranks_) {
        if (process.is_service) send_stop(process, withheld_, /*has_it=*/false);
    }
    withheld_ = 0;
    if (phase_ == Phase::stopping) timer_.start(grace_);
}

void RankSet::stop_services() {
    if (phase_ == Phase::running) return;
    release_services();
    if (phase_ == Phase::saving) advance(/*time_is_up=*/true);
}

void RankSet::lift_grace() {
    grace_ = std::chrono::hours(24);
    if (phase_ == Phase::saving || phase_ == Phase::stopping) timer_.start(grace_);
}

void RankSet::on_timer() {
    if (phase_ == Phase::stopping && handlers_.on_notice)
        handlers_.on_notice(
            fmt::format("killed the ranks that still ran after the --grace of {}", duration_text(grace_)));
    advance(/*time_is_up=*/true);
}

void RankSet::hurry() {
    if (phase_ == Phase::running || phase_ == Phase::killing) return;
    phase_ = Phase::sweeping;
    advance(true);
}

void RankSet::advance(bool time_is_up) {
    if (phase_ == Phase::running) return;
    const auto is_service = [](const auto& entry) { return entry.second.is_service; };
    if (!ranks_.empty() && std::ranges::all_of(ranks_, is_service) &&
        !std::exchange(has_told_of_services_, true))
        handlers_.on_only_services();
    if (has_children() && !(phase_ == Phase::killing && time_is_up)) {
        if ((phase_ == Phase::saving && (time_is_up || ranks_.empty())) ||
            (phase_ == Phase::lingering && time_is_up)) {
            ask_to_stop(SIGTERM);
            time_is_up = false;
        }
        if (time_is_up) {
            phase_ = Phase::killing;
            timer_.start(kKillLimit);
        } else if (phase_ == Phase::stopping && ranks_.empty()) {
            phase_ = Phase::sweeping;
            signal_leftovers();
        }
        if (phase_ != Phase::killing) return;
        if (!time_is_up && !ranks_.empty()) return;  // reap() reports the ranks' ends
        kill_own_descendants();
        // Poll, because no SIGCHLD arrives when a process that is not yet a direct child ends, or when a new
        // process starts.
        if (ranks_.empty()) sweeper_.start(kSweepInterval);
        return;
    }
    const std::vector<Process> stuck = kill_own_descendants();
    while (!ranks_.empty()) end(ranks_.begin()->first, SIGKILL);
    timer_.stop();
    sweeper_.stop();
    phase_ = Phase::running;
    stop_signal_ = withheld_ = 0;
    services_wait_ = true;
    has_told_of_services_ = false;
    told_.clear();
    std::exchange(done_, {})(stuck);
}

// Sends SIGTERM to the processes that the ranks left behind. A process that has already received the stop
// signal is left to its handler, unless it ignores that signal, as a shell's background jobs ignore SIGINT.
void RankSet::signal_leftovers() const {
    for (const Process& process : own_descendants()) {
        if (told_.contains(process.group) && !process.ignores(stop_signal_)) continue;
        ::kill(process.pid, SIGTERM);
        if (!held_) ::kill(process.pid, SIGCONT);
    }
}

}  // namespace rankrun::launcher
