// A follower's end of its session: the events that it sends, the orders that it gets, and its lease.
//
// Orders wait while it has no lease, since they may be from before the leader gave it up.
#pragma once

#include <deque>

#include "membership/routes.hpp"

namespace rankrun::launcher {

class Follower {
public:
    /// The route must outlive it.
    Follower(Self& self, Routes::Route& route, int leader) : self_(self), route_(route), leader_(leader) {}

    /// The session begins, or resumes on the route's new connection.
    void on_welcome(const Welcome& welcome);
    /// The route has another connection, or none.
    void on_reconnect() { welcomed_ = false; }
    /// Takes a Pong, an order or a state.
    void receive(const SharedMessage& message);
    void hear();
    void send(SharedMessage event);
    void tick();
    /// Passes on the orders that may be obeyed.
    void release_orders();

    Routes::Route& route() const { return route_; }
    /// "launcher 0 on node1"
    std::string leader_name() const;
    bool is_welcomed() const { return welcomed_; }
    std::int64_t received() const { return received_; }
    int silent_ticks() const { return silent_ticks_; }
    /// Whether the leader still counts on this launcher for certain.
    bool has_lease() const { return self_.now < lease_until_; }

    bool mentioned = false;  ///< a line has said that the leader is silent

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
