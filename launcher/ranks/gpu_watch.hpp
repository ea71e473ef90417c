// Watches the GPUs while the job runs, from a thread, because a call to a failing driver can block.
//
// A rank notices a dying GPU before the next poll would, and must not be put back on it. So all events pass
// through here on their way to the hub, and from a rank's failure until a fresh poll, they wait.
#pragma once

#include <condition_variable>
#include <thread>

#include "ranks/placer.hpp"
#include "ranks/rank_set.hpp"

namespace rankrun::launcher {

class GpuWatch {
public:
    struct Handlers {
        std::function<void(Event)> send;
        std::function<std::set<ProcId>(int gpu)> users_of;
    };

    GpuWatch(EventLoop& loop, RankSet& ranks, Handlers handlers);
    ~GpuWatch();

    /// Does nothing if the GPUs cannot be polled. `placer` must outlive this.
    void start(Placer& placer, bool samples_memory);
    void pass(Event event);

private:
    void keep_polling(Placer& placer);
    void on_change(const placement::HealthChange& change);
    void release_held();

    EventLoop& loop_;
    RankSet& ranks_;
    Handlers handlers_;
    Timer hold_;
    std::vector<Event> held_;
    std::set<int> sampled_;  // the GPUs whose use of memory each poll notes

    std::mutex mutex_;
    std::condition_variable wake_;
    bool poll_awaited_ = false, closed_ = false;
    std::thread poller_;
};

}  // namespace rankrun::launcher
