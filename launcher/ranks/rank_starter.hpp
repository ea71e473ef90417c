// Starts ranks a batch at a time, so that the loop still handles signals, output and failures while a large
// job starts. Each rank goes through these states:
//
//     From          To            When
//     queued        on its way    its batch starts, and its process is created
//     on its way    settled       its exec succeeds or fails
//
// A process is in the RankSet from the moment that it exists. The loop waits only briefly for the exec,
// because an exec can take as long as the program's file system does. While the ranks are paused, for example
// by Ctrl-Z, queued ranks stay in the queue.
#pragma once

#include <deque>
#include <list>
#include <rankrun/placement/binding.hpp>

#include "job/options.hpp"
#include "ranks/rank_set.hpp"
#include "ranks/spawn.hpp"
#include "ranks/warm/pool.hpp"

namespace rankrun::launcher {

class RankStarter {
public:
    /// Everything that is needed to start one rank.
    struct RankSetup {
        const Program& program;
        os::Environment environment;
        const placement::RankPlan& plan;
        SpawnRequest request;  ///< a rank that joins a `group` is assumed to be in the foreground
        /// The rank's descriptors that the agent closes once the rank has its own copies.
        std::array<os::UniqueFd, 3> owned;
        bool recovers = false;
        bool is_service = false;
    };
    struct Handlers {
        std::function<RankSetup(ProcId)> setup_for;
        std::function<void(ProcId, pid_t)> on_running;
        std::function<void(Notice)> on_notice;
        /// If set, this gets the first chance to start a rank, and returns whether it did.
        std::function<bool(ProcId, const RankSetup&)> start_elsewhere;
    };

    RankStarter(EventLoop& loop, const PlacementOptions& options, RankSet& ranks, Handlers handlers);

    /// Turns --warm-restart on. The first two of the handlers are filled in here.
    void keep_warm(const Scheduler& scheduler, WarmPool::Handlers handlers);
    /// Ends the waiting interpreters.
    void cool_down() { warm_.reset(); }
    WarmPool* warm_pool() { return warm_ ? &*warm_ : nullptr; }

    void queue(ProcId id);
    void clear_queue() { queued_.clear(); }
    /// Call this when a rank has died, which may have happened before its exec.
    void confirm_dead(ProcId id);

private:
    struct Start {
        ProcId id;
        placement::Binding binding;
        placement::BindResult bound;
        std::optional<Spawn> spawn;  // last, so that it is destroyed before the members that the child uses
    };
    void step();
    void begin(ProcId id);
    bool settle(const Start& start);

    EventLoop& loop_;
    const PlacementOptions& options_;
    RankSet& ranks_;
    Handlers handlers_;
    std::deque<ProcId> queued_;
    std::list<Start> on_their_way_;
    std::list<Start> stuck_;  // children that were given up for dead, but still share this process's memory
    Timer timer_;
    std::optional<WarmPool> warm_;
    int begun_ = 0;  // since the queue was last empty
    bool warned_of_binding_ = false;
};

}  // namespace rankrun::launcher
