#include "inspect/stall_watch.hpp"

#include <sys/stat.h>

#include "inspect/family.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kStallTicks = 8;

}  // namespace

StallWatch::StallWatch(EventLoop& loop, const JobSpec& spec, Handlers handlers)
    : spec_(spec), handlers_(std::move(handlers)), timer_(loop, [this] { tick(); }) {}

void StallWatch::begin(std::string heartbeat_file) {
    if (spec_.stall_timeout.count() == 0) return;
    heartbeat_file_ = std::move(heartbeat_file);
    starting_until_ = Clock::now() + spec_.startup_timeout;
    signs_ = {};
    silent_ticks_ = 0;
    quiet_ = false;
    timer_.start(Clock::duration(spec_.stall_timeout) / kStallTicks);
}

void StallWatch::look_for_life() {
    if (!timer_.active()) return;
    const std::vector<pid_t> running = handlers_.running();
    struct stat file {};
    ::stat(heartbeat_file_.c_str(), &file);
    Signs signs{handlers_.latest_output(), file.st_ctim.tv_sec * 1'000'000'000 + file.st_ctim.tv_nsec,
                signs_.most_memory, running.size()};
    if (Clock::now() < starting_until_) {
        constexpr std::int64_t kGrowth = 1 << 20;
        std::int64_t memory = 0;
        for (const pid_t pid : running) memory += memory_of(family_of(pid));
        if (memory > signs.most_memory + kGrowth) signs.most_memory = memory;
    }
    if (std::exchange(signs_, signs) == signs && !handlers_.held_up()) return;
    silent_ticks_ = 0;
    if (std::exchange(quiet_, false)) handlers_.on_change(false);
}

void StallWatch::tick() {
    timer_.start(Clock::duration(spec_.stall_timeout) / kStallTicks);
    ++silent_ticks_;
    look_for_life();
    if (silent_ticks_ < kStallTicks) return;
    silent_ticks_ = 0;
    quiet_ = true;
    handlers_.on_change(true);
}

}  // namespace rankrun::launcher
