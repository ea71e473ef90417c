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
        /// Sees a rank's failure just before it is sent, when the GPUs' health is up to date.
        std::function<void(RankEnded&)> on_failure;
    };

    GpuWatch(EventLoop& loop, RankSet& ranks, Handlers handlers);
    ~GpuWatch();

    /// Does nothing if the GPUs cannot be polled. `placer` must outlive this.
    void start(Placer& placer, const JobSpec& spec);
    void pass(Event event);
    /// Calls `then` once no process that has ended holds memory of a GPU here, or after 30 s. An empty one
    /// only ends the wait before.
    void await_free_memory(Callback then);

private:
    void keep_polling(Placer& placer);
    void on_change(const placement::HealthChange& change);
    void look_at_memory();
    void release_held();

    EventLoop& loop_;
    RankSet& ranks_;
    Handlers handlers_;
    Placer* placer_ = nullptr;
    bool enforces_ = true;
    Callback on_free_;
    std::shared_ptr<bool> awaits_;  // the latest wait's
    Timer hold_, next_look_, memory_deadline_;
    std::vector<Event> held_;
    std::set<int> sampled_;  // the GPUs whose use of memory each poll notes

    std::mutex mutex_;
    std::condition_variable wake_;
    bool poll_awaited_ = false, closed_ = false;
    std::thread poller_;
};

}  // namespace rankrun::launcher
