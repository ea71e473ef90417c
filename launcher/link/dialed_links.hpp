// The links that this launcher dials: membership's net::Dial, net::Send and net::Abort for positive ids.
#pragma once

#include <deque>

#include "link/broadcast.hpp"
#include "membership/effects.hpp"

namespace rankrun::launcher {

class DialedLinks {
public:
    struct Settings {
        std::string key;
        LauncherId id = 0;
        Duration connect_limit{0};
        PortRange port_range;
        bool relays_broadcasts = false;
    };
    using OnInput = std::function<void(const net::Input&)>;

    DialedLinks(EventLoop& loop, Settings settings, OnInput on_input);

    void dial(const net::Dial& dial);
    void send(ConnectionId id, const Message& message);
    void abort(ConnectionId id);
    /// Reports what has happened without a whole message coming. Call it before each tick.
    void report_progress();
    /// In good order, which tells the peers that this launcher has left.
    void close();
    /// Dialer::failures() of the latest dial.
    std::string failures() const;

private:
    /// A message waits behind a parcel that is still on its way.
    struct Place {
        SharedMessage message;
        std::uint64_t broadcast = 0;
    };
    struct Link {
        ConnectionId id = 0;
        std::optional<Dialer> main, exit_watch;
        bool opened = false, dropped = false;
        std::deque<Place> waiting;
        std::optional<std::uint64_t> following;  // the parcel that is next on the link
    };

    void on_open(Link& link);
    void on_close(Link& link, Dialer& closed);
    void receive(Link& link, std::string_view bytes);
    void unpack(std::uint64_t broadcast, std::string_view bytes);
    void pass_on(Link& link);
    void forget_broadcasts(Link& link);
    Link* link_awaiting(std::uint64_t broadcast);

    EventLoop& loop_;
    Settings settings_;
    OnInput on_input_;
    std::map<ConnectionId, Link> links_;
    std::set<std::string> good_addresses_;  // which are tried first
    std::string failures_;
    std::optional<CacheAddress> cache_address_;
    RelayCache cache_;
    Timer sweep_;  // a link cannot be destroyed from within its own handler
};

}  // namespace rankrun::launcher
