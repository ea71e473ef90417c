#include "io/event_loop.hpp"

#include <event2/event.h>
#include <sys/eventfd.h>

#include <thread>

#include "os/system_error.hpp"

namespace rankrun::launcher {
namespace {

event_base* new_base() {
    event_config* const config = event_config_new();
    // If libevent cached the time, a timer that is started late in a long callback would fire early.
    event_config_set_flag(
        config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
    event_base* const base = event_base_new_with_config(config);
    event_config_free(config);
    if (base == nullptr) throw os::SystemError("cannot make an event loop");
    return base;
}

}  // namespace

LoopEntry::LoopEntry(EventLoop& loop, int fd, short kind, Callback callback)
    : loop_(loop), callback_(std::move(callback)) {
    const auto fire = [](int, short, void* self) {
        const auto& fired = *static_cast<LoopEntry*>(self);
        const Callback copy = fired.callback_;  // the callback may destroy its own LoopEntry
        fired.loop_.call(copy);
    };
    event_ = event_new(loop.base(), fd, kind, fire, this);
    if (event_ == nullptr) throw std::bad_alloc();
}

LoopEntry::~LoopEntry() {
    event_free(event_);
}

void LoopEntry::stop() {
    event_del(event_);
}

bool LoopEntry::active() const {
    return event_pending(event_, EV_READ | EV_WRITE | EV_TIMEOUT, nullptr) != 0;
}

Watch::Watch(EventLoop& loop, int fd, For what, Callback callback)
    : LoopEntry(loop, fd, EV_PERSIST | (what == For::reading ? EV_READ : EV_WRITE), std::move(callback)) {}

void Watch::start() {
    if (event_add(event_, nullptr) != 0) throw os::SystemError("cannot watch a descriptor");
}

void Watch::set_active(bool wanted) {
    if (wanted) return start();
    stop();
}

Timer::Timer(EventLoop& loop, Callback callback) : LoopEntry(loop, -1, 0, std::move(callback)) {}

void Timer::start(Clock::duration delay) {
    const auto micro = std::max<long long>(0, std::chrono::ceil<std::chrono::microseconds>(delay).count());
    const timeval wait{static_cast<time_t>(micro / 1000000), static_cast<suseconds_t>(micro % 1000000)};
    event_add(event_, &wait);
}

EventLoop::EventLoop()
    : base_(new_base(), event_base_free),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      woken_(*this, wake_.get(), Watch::For::reading, [this] { run_posted(); }) {
    if (!wake_) throw os::SystemError("cannot make an event loop");
    woken_.start();
}

EventLoop::~EventLoop() = default;

void EventLoop::run(std::function<void(const std::exception&)> on_error) {
    on_error_ = std::move(on_error);
    if (!stopped_) event_base_dispatch(base_.get());
    stopped_ = false;
}

void EventLoop::stop() {
    stopped_ = true;
    event_base_loopbreak(base_.get());
}

void EventLoop::post(Callback task) {
    const std::lock_guard lock(mutex_);
    if (posted_.empty()) ::eventfd_write(wake_.get(), 1);
    posted_.push_back(std::move(task));
}

void EventLoop::in_background(Callback work, std::function<void(bool)> then) {
    const auto task = [this, work = std::move(work), then = std::move(then)] {
        try {
            work();
            post([then] { then(true); });
        } catch (const std::exception&) {
            post([then, error = std::current_exception()] {
                then(false);
                std::rethrow_exception(error);
            });
        }
    };
    try {
        std::thread(task).detach();
    } catch (const std::system_error&) {
        task();  // no thread can be started at the process limit, so run it here
    }
}

void EventLoop::call(const Callback& callback) noexcept {
    try {
        callback();
    } catch (const std::exception& error) {
        on_error_(error);
    }
}

void EventLoop::run_posted() {
    std::vector<Callback> tasks;
    {
        const std::lock_guard lock(mutex_);
        eventfd_t count = 0;
        ::eventfd_read(wake_.get(), &count);
        tasks.swap(posted_);
    }
    for (const Callback& task : tasks) call(task);
}

}  // namespace rankrun::launcher
