#include "ranks/warm/pool.hpp"

#include <fmt/core.h>

#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "ranks/cgroup.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kTick = std::chrono::milliseconds(500);
// Slurm may end a whole step when the kernel kills any of its processes, so the interpreters go before that.
constexpr long long kSpareMemory = 256LL << 20, kMemoryOfOne = 256LL << 20;

}  // namespace

WarmPool::WarmPool(EventLoop& loop, const Scheduler& scheduler, Handlers handlers)
    : loop_(loop), scheduler_(scheduler), handlers_(std::move(handlers)) {}

WarmPool::~WarmPool() {
    places_.clear();
    reap_set_aside(std::chrono::seconds(2));
}

std::unique_ptr<Standby> WarmPool::make_standby(int place, PythonStart like, bool knows_rank) {
    const auto on_ready = [this, place](int modules, pid_t pid) {
        if (!handlers_.on_progress) return;
        handlers_.on_progress(
            fmt::format("on {}, an interpreter for {} is waiting as pid {}, with {} modules in {}",
                        host_name(), place == kStore ? "torch's store" : fmt::format("local rank {}", place),
                        pid, modules, bytes_text(describe_process(pid).rss_bytes)));
    };
    if (!timer_.active()) timer_.start(kTick);
    return std::make_unique<Standby>(loop_, std::move(like), knows_rank, scheduler_,
                                     Standby::Handlers{handlers_.on_notice, on_ready});
}

pid_t WarmPool::start(int place, const Program& program, os::Environment& environment,
                      const placement::RankPlan& plan, const SpawnRequest& request) {
    if (!is_python(program)) {
        handlers_.on_notice(
            fmt::format("{} will restart cold, since --warm-restart needs a command that is Python itself or "
                        "a Python script",
                        program.command().at(0)));
        return 0;
    }
    PythonStart next{program, environment, plan, request};
    // A spare that shares its host with other launchers cannot have guessed its local ranks.
    const auto guess = std::ranges::find_if(places_, [](const auto& each) { return each.second.is_guess; });
    if (place != kStore && !places_.contains(place) && guess != places_.end()) {
        places_[place] = std::move(guess->second);
        places_.erase(guess);
    }
    Place& held = places_[place];
    held.previous = std::move(held.standby);
    std::string why = held.previous ? held.previous->why_unfit(next) : "";
    if (!held.previous && environment.number("RANKRUN_ATTEMPT") > 0)
        why = "no interpreter was waiting for it on its node";
    held.standby = make_standby(place, std::move(next), /*knows_rank=*/true);
    held.is_rank_0 = place != kStore && environment.number("RANKRUN_RANK") == 0;
    held.is_guess = false;
    held.standby->add_hook(environment);
    // The hub prints a text only once, and so all ranks of an attempt share one line.
    const std::string name = fmt::format("{} of attempt {}", place == kStore ? "torch's store" : "a rank",
                                         environment.text("RANKRUN_ATTEMPT"));
    if (held.previous && why.empty()) {
        if (const pid_t pid = held.previous->hand_over(name, {program, environment, plan, request}))
            return pid;
        why = "its waiting interpreter has died";
    }
    held.previous.reset();
    if (!why.empty()) handlers_.on_notice(fmt::format("{} starts cold, since {}", name, why));
    return 0;
}

void WarmPool::expect(int place, PythonStart like, const std::string& log) {
    if (!is_python(like.program)) return;
    Place& held = places_[place];
    // Each attempt writes a log of its own, which need not go on from the last.
    if (!held.is_guess || !log.starts_with(held.standby->log()))
        held = {.standby = make_standby(place, std::move(like), /*knows_rank=*/false), .is_guess = true};
    held.standby->set_log(log);
}

void WarmPool::tick() {
    timer_.start(kTick);
    if (!handlers_.is_calm()) return;
    if (places_.empty()) return;
    long long room = memory_headroom() - kSpareMemory;
    for (auto& [number, place] : places_) {
        Standby& standby = *place.standby;
        const bool has_news = standby.has_news();
        if (has_news && standby.pid() == 0) room -= kMemoryOfOne;
        if (room < 0 && (has_news || standby.pid() != 0)) {
            room += kMemoryOfOne;
            standby.dismiss("memory was short");
            handlers_.on_notice("--warm-restart gives up a waiting interpreter, since memory is short");
        } else if (has_news) {
            standby.catch_up();
            if (place.is_rank_0 && handlers_.on_log) handlers_.on_log(standby.log());
        }
    }
}

}  // namespace rankrun::launcher
