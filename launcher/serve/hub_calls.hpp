// Tracks the requests that this launcher's servers have sent to the hub, and runs each request's callback
// when the answer arrives.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "job/orders.hpp"

namespace rankrun::launcher {

class HubCalls {
public:
    /// Receives the completed fence, or null if the fence cannot complete.
    using OnFence = std::function<void(const Fence*)>;

    explicit HubCalls(std::function<void(Event)> send) : send_(std::move(send)) {}

    void send(Event event) const { send_(std::move(event)); }
    /// Sends this launcher's share of a fence. Call it once all local members have entered the fence.
    void join(Fence share, OnFence then);
    void ask(ProcId asker, Request request, std::function<void(const Answer&)> then);
    void fetch(int launcher, ProcId owner, std::function<void(const ModexReply&)> then);

    void execute(const Fence& fence);
    void execute(const Answer& answer);
    void execute(const ModexReply& reply);
    /// Fails every pending request. Call it when the attempt is over.
    void abandon();

private:
    std::function<void(Event)> send_;
    std::map<Fence::Key, std::deque<OnFence>> fences_;
    std::map<std::uint64_t, std::function<void(const Answer&)>> questions_;
    std::map<std::uint64_t, std::function<void(const ModexReply&)>> fetches_;
    std::uint64_t last_id_ = 0;
};

}  // namespace rankrun::launcher
