// Starts ranks a batch at a time, so that signals, output and failures are seen to while a large job starts.
//
//     queued --its batch's turn--> on its way --the exec succeeds or fails--> settled
//
// A process is in the RankSet from the moment that it exists. The loop waits only a moment for it to settle,
// since an exec takes as long as the program's file system does. While the ranks are paused, as by
// Ctrl-Z, those that are queued stay so.
#pragma once

#include <deque>
#include <list>
#include <rankrun/placement/binding.hpp>

#include "job/options.hpp"
#include "ranks/rank_set.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

class RankStarter {
public:
    /// All that it takes to start one rank.
    struct RankSetup {
        const Program& program;
        os::Environment environment;
        placement::Binding binding;
        SpawnRequest request;  ///< a rank that joins a `group` is taken to be in the foreground
        std::array<os::UniqueFd, 3>
            owned;  ///< those of its descriptors that are closed here once it has them
        bool recovers = false;
    };
    struct Handlers {
        std::function<RankSetup(ProcId)> setup_for;
        std::function<void(ProcId, pid_t)> on_running;
        std::function<void(Notice)> on_notice;
    };

    RankStarter(EventLoop& loop, const PlacementOptions& options, RankSet& ranks, Handlers handlers);

    void queue(ProcId id);
    void clear_queue() { queued_.clear(); }
    /// For a rank that has died, perhaps on its way.
    void confirm_dead(ProcId id);

private:
    struct Start {
        ProcId id;
        placement::Binding binding;
        placement::BindResult bound;
        std::optional<Spawn> spawn;  // last, since the child uses the rest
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
    std::list<Start> stuck_;  // given up for dead, but still in this memory
    Timer timer_;
    bool warned_of_binding_ = false;
};

}  // namespace rankrun::launcher
