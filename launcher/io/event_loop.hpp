// Small RAII wrappers for libevent's loop, descriptor watches and timers. A callback may destroy its own
// watch or timer.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "job/time.hpp"
#include "os/unique_fd.hpp"

struct event;
struct event_base;

namespace rankrun::launcher {

using Callback = std::function<void()>;

class EventLoop;

/// The base class of Watch and Timer. Neither is active until start() is called.
class LoopEntry {
public:
    LoopEntry(const LoopEntry&) = delete;
    LoopEntry& operator=(const LoopEntry&) = delete;
    ~LoopEntry();

    void stop();
    bool active() const;

protected:
    LoopEntry(EventLoop& loop, int fd, short kind, Callback callback);

    EventLoop& loop_;
    Callback callback_;
    event* event_;
};

class Watch : public LoopEntry {
public:
    enum class For { reading, writing };
    Watch(EventLoop& loop, int fd, For what, Callback callback);
    void start();
    void set_active(bool wanted);
};

class Timer : public LoopEntry {
public:
    Timer(EventLoop& loop, Callback callback);
    /// Fires once, after `delay`. Starting an active timer again replaces its deadline.
    void start(Clock::duration delay);
};

class EventLoop {
public:
    EventLoop();
    ~EventLoop();

    /// Runs until stop(). An exception from a callback goes to `on_error`, and the loop carries on.
    void run(std::function<void(const std::exception&)> on_error);
    void stop();

    /// Runs `task` on the loop, after the tasks posted before it. Any thread may call this.
    void post(Callback task);

    /// Runs `work`, which may block, on a thread of its own, and afterwards runs `then` on the loop. If
    /// `work` throws, the exception is rethrown on the loop after `then` has run. The loop must outlive
    /// `work`.
    void in_background(Callback work, std::function<void(bool succeeded)> then);

    // These two are for classes that wrap other libevent objects. call() runs a callback, and passes any
    // exception to run()'s `on_error`.
    event_base* base() const { return base_.get(); }
    void call(const Callback& callback) noexcept;

private:
    void run_posted();

    std::unique_ptr<event_base, void (*)(event_base*)> base_;
    std::function<void(const std::exception&)> on_error_;
    std::mutex mutex_;
    std::vector<Callback> posted_;
    os::UniqueFd wake_;
    Watch woken_;
    bool stopped_ = false;
};

}  // namespace rankrun::launcher
