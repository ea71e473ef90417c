#include "membership/routes.hpp"

#include <utility>

namespace rankrun::launcher {

Routes::Route& Routes::add(const Contact& contact) {
    for (Route& route : routes_) {
        if (route.contact.is_same(contact)) return route;
    }
    dial(routes_.emplace_back(Route{contact}));
    return routes_.back();
}

Routes::Route* Routes::find(ConnectionId connection) {
    for (Route& route : routes_) {
        if (route.connection == connection || route.dialing == connection) return &route;
    }
    return nullptr;
}

const Routes::Route* Routes::find(const Contact& contact) const {
    for (const Route& route : routes_) {
        if (route.contact.is_same(contact)) return &route;
    }
    return nullptr;
}

void Routes::keep_only(const Route* kept) {
    routes_.remove_if([&](const Route& route) {
        if (&route == kept) return false;
        self_.abort(route.connection);
        self_.abort(route.dialing);
        return true;
    });
}

void Routes::on_opened(Route& route) {
    self_.abort(std::exchange(route.connection, std::exchange(route.dialing, 0)));
    route.broken = route.refused = false;
    route.quiet_ticks = 0;
}

void Routes::on_heard(Route& route, ConnectionId connection) {
    if (connection == route.dialing) {
        route.accepted = true;
        route.refused = false;
        return;
    }
    route.quiet_ticks = 0;
    route.patience = kFirstPatience;
    if (!route.broken) self_.abort(std::exchange(route.dialing, 0));
}

void Routes::on_broken(Route& route) {
    route.broken = true;
    if (route.dialing != 0 || route.redialed) return;
    route.redialed = true;
    dial(route);
}

void Routes::tick() {
    for (Route& route : routes_) {
        ++route.quiet_ticks;
        ++route.dialing_ticks;
        route.redialed = false;
        if (!needs_dial(route)) continue;
        if (route.dialing != 0 && route.accepted) route.patience *= 2;
        dial(route);
    }
}

bool Routes::needs_dial(const Route& route) const {
    constexpr int kTicksUntilRedial = 4;
    constexpr auto kTimePerAddress = std::chrono::milliseconds(500);
    if (route.dialing == 0) return !route.is_open() || route.quiet_ticks >= kTicksUntilRedial;
    if (route.accepted) return route.dialing_ticks >= route.patience;
    // An address that has worked before is tried first, so time for one address is enough. A host that was
    // never reached needs time for all of its addresses.
    const auto addresses = route.connection != 0 ? 1 : std::ssize(route.contact.addresses) + 1;
    return self_.now - route.dialed >= addresses * kTimePerAddress;
}

void Routes::dial(Route& route) {
    self_.abort(std::exchange(route.dialing, ++last_connection_));
    route.accepted = false;
    route.dialed = self_.now;
    route.dialing_ticks = 0;
    self_.effects.emplace_back(net::Dial{route.dialing, route.contact});
}

}  // namespace rankrun::launcher
