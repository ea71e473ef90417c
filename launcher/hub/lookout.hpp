// Looks at the job through all of its launchers: for whoever asks at a door, and for the hub itself when all
// of them are quiet or --stacks wants it. It does no I/O, and is given the time.
//
//     asked --every launcher has answered, is lost, or has had its time--> seen
//
// The job has stalled if every launcher is quiet both before a look at the stacks and after it.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "hub/roster.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

class Lookout {
public:
    using OnSight = std::function<void(const Sight&)>;
    struct Handlers {
        std::function<void(std::vector<int> launchers, Order)> send;
        std::function<void(std::string)> notify;
        OnSight on_stall;
    };

    /// `roster` must outlive it.
    Lookout(LauncherRoster& roster, Handlers handlers) : roster_(roster), handlers_(std::move(handlers)) {}

    void look_at_stacks(Time now, OnSight then);

    void take(int launcher, const Asked& asked, Time now);
    void take(int launcher, Seen& seen, Time now);
    void take(int launcher, const Quiet& state, Time now);
    void note_loss(int launcher);
    /// The ranks are being stopped.
    void forget_quiet() { quiet_.clear(); }
    void tick(Time now);
    std::optional<Time> deadline() const;

private:
    using Key = std::pair<int, std::uint64_t>;  // Look's asker and id
    struct Pending {
        std::set<int> awaited;
        Time deadline;
        OnSight then;
        Sight sight;
    };

    void begin(const Look& look, Time now, OnSight then);
    void finish_those(const std::function<bool(const Pending&)>& is_due);
    bool all_quiet() const;

    LauncherRoster& roster_;
    Handlers handlers_;
    std::map<Key, Pending> pending_;
    std::set<int> quiet_;
    std::uint64_t own_looks_ = 0;
    bool confirming_ = false;
};

}  // namespace rankrun::launcher
