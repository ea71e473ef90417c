#include "ranks/starter.hpp"

#include <sys/prctl.h>
#include <algorithm>

#include "ranks/placer.hpp"

namespace rankrun::launcher {

Starter::Starter(EventLoop& loop, const JobSpec& spec, RankSet& ranks, Handlers handlers)
    : loop_(loop), spec_(spec), ranks_(ranks), handlers_(std::move(handlers)), timer_(loop, [this] {
          step();
      }) {}

void Starter::queue(ProcId id) {
    queued_.push_back(id);
    timer_.start({});
}

void Starter::settle_dead(ProcId id) {
    const auto start = std::find_if(on_their_way_.begin(), on_their_way_.end(),
                                    [id](const Start& each) { return each.id == id; });
    if (start == on_their_way_.end()) return;
    if (!start->spawn->arrives_by({})) return stuck_.splice(stuck_.end(), on_their_way_, start);
    settle(*start);
    on_their_way_.erase(start);
}

void Starter::step() {
    constexpr int kBatch = 32;
    constexpr auto kMoment = std::chrono::milliseconds(50), kLookAgain = std::chrono::milliseconds(5);
    const auto may_begin = [this] { return !queued_.empty() && !ranks_.paused(); };
    const Time deadline = may_begin() ? Clock::now() + kMoment : Time();
    for (int count = 0; count < kBatch && may_begin(); ++count) {
        const ProcId id = queued_.front();
        queued_.pop_front();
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
    if (queued_.empty() && on_their_way_.empty()) return;
    timer_.start(ranks_.paused() ? kMoment : queued_.empty() ? kLookAgain : Duration());
}

void Starter::begin(ProcId id) {
    Recipe recipe = handlers_.recipe_for(id);
    const bool in_foreground = recipe.request.group != 0;
    std::list<Start> one(1);
    Start& start = one.front();
    start.id = id;
    start.binding = std::move(recipe.binding);
    recipe.request.before_exec = [&start, strict = spec_.bind_strict, agent = ::getpid()] {
        ::prctl(PR_SET_PTRACER, agent);  // under Yama, for the py-spy that the agent may start
        start.bound = start.binding.apply();
        return start.bound.ok() || !strict;
    };
    start.spawn.emplace(recipe.program, recipe.environment, std::move(recipe.request));
    on_their_way_.splice(on_their_way_.end(), one);
    ranks_.add(id, start.spawn->pid(), in_foreground, recipe.recovers);
}

// False if it never ran. The reason then goes to the loop, as an error.
bool Starter::settle(const Start& start) {
    bool runs = false;
    loop_.call([&] {
        const std::string refusal = judge_binding(start.binding, start.bound, start.id.rank, spec_);
        runs = start.spawn->runs();
        if (!refusal.empty() && !std::exchange(warned_of_binding_, true)) handlers_.on_notice({refusal});
        handlers_.on_running(start.id, start.spawn->pid());
    });
    return runs;
}

}  // namespace rankrun::launcher
