// A follower's side of its session with the leader: the events that it sends, the orders that it receives,
// and its lease.
//
// Orders are held while the follower has no lease, because the leader may have given up on the follower since
// sending them.
#pragma once

#include <deque>

#include "membership/routes.hpp"

namespace rankrun::launcher {

class Follower {
public:
    /// `route` must outlive this object.
    Follower(Self& self, Routes::Route& route, int leader) : self_(self), route_(route), leader_(leader) {}

    /// Begins the session, or resumes it on the route's new connection.
    void on_welcome(const Welcome& welcome);
    /// Call this when the route's connection has been replaced or has broken.
    void on_reconnect() { welcomed_ = false; }
    /// Handles a Pong, an order or a ReplicatedState.
    void receive(const SharedMessage& message);
    void hear();
    void send(SharedMessage event);
    void tick();
    /// Passes to the agent the orders that are safe to execute.
    void release_orders();

    Routes::Route& route() const { return route_; }
    /// Returns a description such as "launcher 0 on node1".
    std::string leader_name() const;
    bool is_welcomed() const { return welcomed_; }
    std::int64_t received() const { return received_; }
    int silent_ticks() const { return silent_ticks_; }
    /// Returns whether it is certain that the leader has not given up on this launcher.
    bool has_lease() const { return self_.now < lease_until_; }

    bool mentioned = false;  ///< the user has been told that the leader is silent

private:
    void take(const Pong& pong);
    void ping();

    Self& self_;
    Routes::Route& route_;
    int leader_;
    bool welcomed_ = false;
    Outbox outbox_;
    std::int64_t received_ = 0, acknowledged_ = 0;
    std::deque<Execute> orders_;
    Time lease_until_ = Time::min();
    std::optional<Timestamp> promised_;
    int silent_ticks_ = 0;
};

}  // namespace rankrun::launcher
