// Small owners for libevent's loop, descriptor watches and timers. A callback may destroy its own watch or
// timer.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "os/unique_fd.hpp"

struct event;
struct event_base;

namespace rankrun::launcher {

using Clock = std::chrono::steady_clock;
using Callback = std::function<void()>;

class EventLoop;

/// What Watch and Timer share. Neither is active until it is started.
class Event {
public:
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event();

    void stop();
    bool active() const;

protected:
    Event(EventLoop& loop, int fd, short kind, Callback callback);

    EventLoop& loop_;
    Callback callback_;
    event* event_;
};

class Watch : public Event {
public:
    enum class For { reading, writing };
    Watch(EventLoop& loop, int fd, For what, Callback callback);
    void start();
};

class Timer : public Event {
public:
    Timer(EventLoop& loop, Callback callback);
    /// Fires once, after `delay`; starting it again moves that moment.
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

private:
    friend class Event;
    void call(const Callback& callback) noexcept;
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
