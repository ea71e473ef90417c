#include "inspect/helpers.hpp"

#include <algorithm>

#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

// Whether one of the frames that the program's own code has called, directly or not, fits the patterns.
bool has_called(const Stack& frames, std::string Frame::*part, os::Patterns patterns) {
    return std::any_of(frames.begin(), std::ranges::find_if_not(frames, is_library_code),
                       [&](const Frame& frame) { return os::matches(frame.*part, patterns); });
}

bool has_function(const Stack& frames, os::Patterns patterns) {
    return std::ranges::any_of(frames,
                               [&](const Frame& frame) { return os::matches(frame.function, patterns); });
}

// Returns 0 for a helper that cannot be the awaited one, and otherwise more for a likelier one.
int suspicion(Awaited awaited, const Helper& helper) {
    const Stack& frames = helper.where.frames;
    if (awaited == Awaited::nothing || frames.empty()) return 0;
    if (awaited == Awaited::gil) return helper.holds_gil && !helper.is_process ? 1 : 0;
    if (helper.is_process && awaited == Awaited::lock) return 0;
    if (helper.is_stopped) return 10;
    // An idle worker waits for its next index, and is not in `fetch`.
    if (awaited == Awaited::loader) return has_function(frames, {"fetch"}) ? 1 + int{!helper.has_woken} : 0;
    // A thread of Python's may have been handed a collective to run.
    if (helper.where.waits && frames.back().module.empty()) return 7;
    const bool runs_own_code = !std::ranges::all_of(frames, is_library_code);
    if (!runs_own_code)
        return awaited == Awaited::child && helper.is_process &&
                       !has_function(frames, {"worker", "_process_worker", "main"})
                   ? 1
                   : 0;

    const bool sleeps = has_called(frames, &Frame::function, {"*sleep"});
    const bool awaits_work =
        has_called(frames, &Frame::function, {"get", "accept*", "*select", "epoll_*", "pthread_cond_*"});
    if (awaited == Awaited::lock && (sleeps || awaits_work)) return 0;
    // A thread that wakes from its sleep regularly is a logger or a watchdog.
    return 2 + 3 * int{!awaits_work && !(sleeps && helper.has_woken)} + int{!sleeps};
}

}  // namespace

Awaited awaited_by(const Whereabouts& main, bool is_busy) {
    const auto called = [&main](std::string Frame::*part, os::Patterns patterns) {
        return has_called(main.frames, part, patterns);
    };
    if (main.frames.empty() || main.waits) return Awaited::nothing;
    if (main.frames[0].function == kWaitingForGil) return Awaited::gil;
    if (called(&Frame::function, {"_try_get_data", "_get_data"})) return Awaited::loader;
    if (called(&Frame::function, {"wait4", "waitpid", "waitid", "system"}) ||
        called(&Frame::file, {"*/subprocess.py"}))
        return Awaited::child;
    if (is_busy) return Awaited::nothing;
    // Without debugging symbols, the function behind pthread_join() has no name.
    if (called(&Frame::function, {"libc.so*", "join", "pthread_join", "std::thread::join", "result", "get",
                                  "map", "std::__future_base::*", "GOMP_*"}))
        return Awaited::thread;
    if (called(&Frame::function, {"sem_*", "pthread_cond_*", "pthread_mutex_*", "pthread_barrier_*",
                                  "std::condition_variable::*"}) ||
        called(&Frame::file, {"*/threading.py"}))
        return Awaited::lock;
    return Awaited::nothing;
}

const Helper* find_awaited(Awaited awaited, const std::vector<Helper>& helpers) {
    const auto of = [awaited](const Helper& helper) { return suspicion(awaited, helper); };
    const auto likeliest = std::ranges::max_element(helpers, {}, of);
    return likeliest != helpers.end() && of(*likeliest) > 0 ? &*likeliest : nullptr;
}

std::string helper_text(Awaited awaited, const Helper& helper) {
    const std::string state = helper.is_stopped         ? " that is stopped"
                              : awaited == Awaited::gil ? ", which holds the GIL"
                                                        : "";
    if (awaited == Awaited::loader) return "a DataLoader worker" + state;
    return (helper.is_process ? "child process " : "thread ") + helper.name + state;
}

}  // namespace rankrun::launcher
