// The connections that a launcher dials: one to its leader, and one to each candidate while it is looking for
// a new leader.
//
// TCP doubles its delay after each retransmission, so a connection can stay silent for twice as long as the
// network was down. A silent route is therefore dialed again, and the old connection is kept until the new
// one is open. A dial that reaches nobody costs the peer nothing, so it is repeated often. If the peer's
// kernel has accepted the dial, the peer is merely slow, so each further dial waits twice as long.
#pragma once

#include <list>

#include "membership/effects.hpp"

namespace rankrun::launcher {

class Routes {
public:
    static constexpr int kFirstPatience = 8;
    struct Route {
        Contact contact;
        ConnectionId connection = 0, dialing = 0;
        bool broken = false;
        bool refused = false;   ///< the last dial was refused
        bool accepted = false;  ///< the peer's kernel has accepted the current dial
        bool redialed = false;  ///< the route has already been redialed in this tick
        int quiet_ticks = 0, dialing_ticks = 0;
        int patience = kFirstPatience;  ///< how many ticks to wait for an accepted dial to open
        Time dialed;

        bool is_open() const { return connection != 0 && !broken; }
    };

    explicit Routes(Self& self) : self_(self) {}

    /// Returns the route to this contact. If there is none, creates one and dials it.
    Route& add(const Contact& contact);
    /// Returns null for a connection that has been dropped.
    Route* find(ConnectionId connection);
    const Route* find(const Contact& contact) const;
    void keep_only(const Route* kept);
    std::list<Route>& all() { return routes_; }

    void on_opened(Route& route);
    void on_heard(Route& route, ConnectionId connection);
    void on_broken(Route& route);
    void tick();

private:
    void dial(Route& route);
    bool needs_dial(const Route& route) const;

    Self& self_;
    std::list<Route> routes_;
    ConnectionId last_connection_ = 0;
};

}  // namespace rankrun::launcher
