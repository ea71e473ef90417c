// What this launcher's servers have asked of the hub, and still wait for.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "job/orders.hpp"

namespace rankrun::launcher {

class HubCalls {
public:
    /// Null if it cannot complete.
    using OnFence = std::function<void(const Fence*)>;

    explicit HubCalls(std::function<void(Event)> send) : send_(std::move(send)) {}

    void send(Event event) const { send_(std::move(event)); }
    /// For when all of a fence's members on this launcher are in it.
    void join(Fence share, OnFence then);
    void ask(ProcId asker, Request request, std::function<void(const Answer&)> then);
    void fetch(int launcher, ProcId owner, std::function<void(const ModexReply&)> then);

    void execute(const Fence& fence);
    void execute(const Answer& answer);
    void execute(const ModexReply& reply);
    /// The attempt is over: all that waits fails.
    void abandon();

private:
    std::function<void(Event)> send_;
    std::map<Fence::Key, std::deque<OnFence>> fences_;
    std::map<std::uint64_t, std::function<void(const Answer&)>> questions_;
    std::map<std::uint64_t, std::function<void(const ModexReply&)>> fetches_;
    std::uint64_t last_id_ = 0;
};

}  // namespace rankrun::launcher
