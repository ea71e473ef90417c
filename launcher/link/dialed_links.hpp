// The links that this launcher opens to others. This class carries out membership's net::Dial, and its
// net::Send and net::Abort for dialed connections, whose ids are positive.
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
    /// Reports net::Progress for each link whose connection was accepted, or on which only part of a message
    /// has arrived. Call this before each tick of the membership state machine.
    void report_progress();
    /// Closes all connections cleanly, which tells the peers that this launcher has left.
    void close();
    /// Returns Dialer::failures() for the latest dial.
    std::string failures() const;

private:
    /// An entry in a link's queue of received messages. A broadcast's entry has no `message` until its order
    /// arrives, and later messages wait behind it.
    struct Place {
        SharedMessage message;
        std::uint64_t broadcast = 0;
    };
    struct Link {
        ConnectionId id = 0;
        std::optional<Dialer> main, exit_watch;
        bool opened = false, dropped = false;
        std::deque<Place> waiting;
        std::optional<std::uint64_t> following;  // the broadcast whose order is the link's next message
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
    std::set<std::string> good_addresses_;  // addresses that have worked before, which are tried first
    std::string failures_;
    std::optional<CacheAddress> cache_address_;
    RelayCache cache_;
    Timer sweep_;  // destroys dropped links later, since that cannot be done inside their own handlers
};

}  // namespace rankrun::launcher
