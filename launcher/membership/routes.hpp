// The connections that a launcher dials: one to its leader, and one to each candidate while it looks for
// another.
//
// TCP doubles its pause after each try, so a connection can stay silent for twice as long as the network was
// down. A silent route is therefore dialed afresh, and the old connection is kept until the new one is open.
// A dial that reaches nobody costs the peer nothing, and is repeated often. One that the peer's kernel has
// accepted means that the peer is late, so each further one waits twice as long.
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
        bool refused = false;   ///< at the last dial
        bool accepted = false;  ///< the peer's kernel has taken the dial
        bool redialed = false;  ///< in this tick
        int quiet_ticks = 0, dialing_ticks = 0;
        int patience = kFirstPatience;  ///< how many ticks an accepted dial gets
        Time dialed;

        bool is_open() const { return connection != 0 && !broken; }
    };

    explicit Routes(Self& self) : self_(self) {}

    /// Dials it, unless there is a route to it already.
    Route& add(const Contact& contact);
    /// Null for a connection that has been dropped.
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
