#include "ranks/gpu_watch.hpp"

#include <fmt/core.h>

#include "link/addresses.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kMemoryLimit = std::chrono::seconds(30);

RankEnded* failure_in(Event& event) {
    auto* const ended = std::get_if<RankEnded>(&event);
    return ended != nullptr && ended->reason != Reason::none ? ended : nullptr;
}

// By the child of this process that each user of a GPU descends from.
std::map<pid_t, std::int64_t> gpu_memory_by_child(const Placer& placer, const std::set<int>& gpus) {
    constexpr int kDeepest = 64;
    std::map<pid_t, std::int64_t> held;
    for (const auto& [gpu, use] : placer.gpu_use(gpus)) {
        for (const auto& [pid, bytes] : use.memory) {
            Process process = describe_process(pid);
            for (int depth = 0; depth < kDeepest && process.parent > 1 && process.parent != ::getpid();
                 ++depth)
                process = describe_process(process.parent);
            if (process.parent == ::getpid()) held[process.pid] += static_cast<std::int64_t>(bytes);
        }
    }
    return held;
}

}  // namespace

GpuWatch::GpuWatch(EventLoop& loop, RankSet& ranks, Handlers handlers)
    : loop_(loop),
      ranks_(ranks),
      handlers_(std::move(handlers)),
      hold_(loop, [this] { release_held(); }),
      next_look_(loop, [this] { look_at_memory(); }),
      memory_deadline_(loop, [this] {
          pass(
              Notice{fmt::format("on {}, GPU memory of ranks that have ended is still not free after {}; "
                                 "restarting all the same",
                                 host_name(), duration_text(kMemoryLimit))});
          const Callback then = on_free_;
          await_free_memory({});
          then();
      }) {}

GpuWatch::~GpuWatch() {
    {
        const std::lock_guard lock(mutex_);
        closed_ = true;
    }
    wake_.notify_one();
    if (poller_.joinable()) poller_.join();
}

void GpuWatch::start(Placer& placer, const JobSpec& spec) {
    placer_ = &placer;
    enforces_ = spec.gpu_health == GpuHealth::enforce;
    for (const std::string& warning : placer.health_warnings()) pass(Notice{warning});
    if (spec.is_recorded()) sampled_ = placer.gpus();
    if (placer.can_poll() || !sampled_.empty())
        poller_ = std::thread([this, &placer] { keep_polling(placer); });
}

void GpuWatch::await_free_memory(Callback then) {
    next_look_.stop();
    memory_deadline_.stop();
    if (awaits_) *awaits_ = false;
    on_free_ = std::move(then);
    if (!on_free_) return;
    if (placer_ == nullptr || placer_->gpus().empty()) return std::exchange(on_free_, {})();
    awaits_ = std::make_shared<bool>(true);
    memory_deadline_.start(kMemoryLimit);
    look_at_memory();
}

void GpuWatch::look_at_memory() {
    const auto held = std::make_shared<bool>(false);
    loop_.in_background(
        [held, placer = placer_, gpus = placer_->gpus()] {
            for (const auto& [gpu, use] : placer->gpu_use(gpus)) {
                for (const auto& [pid, bytes] : use.memory) *held |= ::kill(pid, 0) != 0 && errno == ESRCH;
            }
        },
        [this, held, awaits = awaits_](bool /*succeeded*/) {
            if (!*awaits) return;
            if (*held) return next_look_.start(std::chrono::milliseconds(100));
            memory_deadline_.stop();
            std::exchange(on_free_, {})();
        });
}

void GpuWatch::pass(Event event) {
    if (failure_in(event) != nullptr && poller_.joinable() && !hold_.active()) {
        hold_.start(std::chrono::seconds(2));
        const std::lock_guard lock(mutex_);
        poll_awaited_ = true;
        wake_.notify_one();
    }
    hold_.active() ? held_.push_back(std::move(event)) : handlers_.send(std::move(event));
}

void GpuWatch::keep_polling(Placer& placer) {
    for (;;) {
        std::unique_lock lock(mutex_);
        wake_.wait_for(lock, std::chrono::seconds(1), [this] { return closed_ || poll_awaited_; });
        if (closed_) return;
        const bool awaited = std::exchange(poll_awaited_, false);
        lock.unlock();
        if (auto health = placer.poll()) {
            loop_.post([this, &placer, found = std::move(*health)] {
                placer.accept(found);
                for (const placement::HealthChange& change : found.changes) on_change(change);
                for (const placement::HealthNote& note : found.notes)
                    pass(Notice{
                        fmt::format("GPU {} on {} stays in use, but {}", note.gpu, host_name(), note.text)});
            });
        }
        if (awaited) loop_.post([this] { release_held(); });
        if (sampled_.empty()) continue;
        loop_.post([this, held = gpu_memory_by_child(placer, sampled_)] {
            for (const auto& [pid, bytes] : held) ranks_.note_gpu_memory(pid, bytes);
        });
    }
}

void GpuWatch::on_change(const placement::HealthChange& change) {
    const char* const sequel = !enforces_      ? "stays in use, by --gpu-health warn"
                               : change.drains ? "will be left out at the next restart"
                                               : "is left out";
    pass(GpuChanged{change.gpu, change.healthy, change.reason, sequel, placer_->gpu_slots()});
    if (change.healthy || change.drains || !enforces_) return;
    const std::string what = fmt::format("lost GPU {} ({})", change.gpu, change.reason);
    const std::set<ProcId> users = handlers_.users_of(change.gpu);
    for (const ProcId id : users) ranks_.fail_rank(id, Reason::gpu, kExitError, what);
    for (Event& event : held_) {
        RankEnded* const ended = failure_in(event);
        if (ended == nullptr || !users.contains(ended->id())) continue;
        ended->reason = Reason::gpu;
        ended->code = kExitError;
        ended->what = what;
    }
}

void GpuWatch::release_held() {
    hold_.stop();
    for (Event& event : std::exchange(held_, {})) {
        if (RankEnded* const failed = failure_in(event)) handlers_.on_failure(*failed);
        handlers_.send(std::move(event));
    }
}

}  // namespace rankrun::launcher
