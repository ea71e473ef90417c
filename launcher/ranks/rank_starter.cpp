#include "ranks/rank_starter.hpp"

#include <malloc.h>
#include <sys/prctl.h>
#include <algorithm>

#include "ranks/placer.hpp"

namespace rankrun::launcher {

RankStarter::RankStarter(EventLoop& loop, const PlacementOptions& options, RankSet& ranks, Handlers handlers)
    : loop_(loop), options_(options), ranks_(ranks), handlers_(std::move(handlers)), timer_(loop, [this] {
          step();
      }) {}

void RankStarter::keep_warm(const Scheduler& scheduler, WarmPool::Handlers handlers) {
    handlers.on_notice = [this](const std::string& text) { handlers_.on_notice({text}); };
    handlers.is_calm = [this] { return !ranks_.is_stopping() && !ranks_.paused(); };
    warm_.emplace(loop_, scheduler, std::move(handlers));
}

void RankStarter::queue(ProcId id) {
    queued_.push_back(id);
    timer_.start({});
}

void RankStarter::confirm_dead(ProcId id) {
    const auto start = std::ranges::find_if(on_their_way_, [id](const Start& each) { return each.id == id; });
    if (start == on_their_way_.end()) return;
    if (!start->spawn->arrives_by({})) return stuck_.splice(stuck_.end(), on_their_way_, start);
    settle(*start);
    on_their_way_.erase(start);
}

void RankStarter::step() {
    constexpr int kBatch = 32;
    constexpr auto kMoment = std::chrono::milliseconds(50), kRetry = std::chrono::milliseconds(5);
    const auto may_begin = [this] { return !queued_.empty() && !ranks_.paused(); };
    const Time deadline = may_begin() ? Clock::now() + kMoment : Time();
    for (int count = 0; count < kBatch && may_begin(); ++count) {
        const ProcId id = queued_.front();
        queued_.pop_front();
        ++begun_;
        loop_.call([this, id] { begin(id); });
    }
    for (auto start = on_their_way_.begin(); start != on_their_way_.end();) {
        if (!start->spawn->arrives_by(deadline)) {
            ++start;
            continue;
        }
        if (!settle(*start)) ranks_.forget(start->id);
        start = on_their_way_.erase(start);
    }
    if (queued_.empty() && on_their_way_.empty()) {
        // A batch of starts holds a copy of the environment for each rank. A few are not worth the call.
        if (std::exchange(begun_, 0) >= kBatch) ::malloc_trim(0);
        return;
    }
    timer_.start(ranks_.paused() ? kMoment : queued_.empty() ? kRetry : Duration());
}

void RankStarter::begin(ProcId id) {
    RankSetup setup = handlers_.setup_for(id);
    if (handlers_.start_elsewhere && handlers_.start_elsewhere(id, setup)) return;
    const RankSet::Kind kind{.in_foreground = setup.request.group != 0,
                             .recovers = setup.recovers,
                             .was_made_to_ignore = !setup.request.ignored.empty(),
                             .is_service = setup.is_service};
    if (warm_ && id.job == 0 && !setup.request.takes_terminal) {
        const auto place = static_cast<int>(setup.environment.number("RANKRUN_LOCAL_RANK").value_or(0));
        if (const pid_t pid =
                warm_->start(place, setup.program, setup.environment, setup.plan, setup.request)) {
            ranks_.add(id, pid, kind);
            return handlers_.on_running(id, pid);
        }
    }
    std::list<Start> one(1);
    Start& start = one.front();
    start.id = id;
    start.binding = placement::Binding(setup.plan);
    setup.request.before_exec = [&start, strict = options_.bind_strict, agent = ::getpid()] {
        ::prctl(PR_SET_PTRACER, agent);  // lets a py-spy that the agent starts attach under Yama
        start.bound = start.binding.apply();
        return start.bound.ok() || !strict;
    };
    start.spawn.emplace(setup.program, setup.environment, std::move(setup.request));
    on_their_way_.splice(on_their_way_.end(), one);
    ranks_.add(id, start.spawn->pid(), kind);
}

// Reports the outcome of a rank's exec. Returns false if the program never ran, and passes the reason to the
// loop as an error.
bool RankStarter::settle(const Start& start) {
    bool runs = false;
    loop_.call([&] {
        const std::string refusal = judge_binding(start.binding, start.bound, start.id.rank, options_);
        runs = start.spawn->runs();
        if (!refusal.empty() && !std::exchange(warned_of_binding_, true)) handlers_.on_notice({refusal});
        handlers_.on_running(start.id, start.spawn->pid());
    });
    return runs;
}

}  // namespace rankrun::launcher
