// The links that other launchers dial to this one: membership's net::Send and net::Abort for negative ids.
// Peers that do not show the key are dropped silently.
#pragma once

#include <unordered_map>

#include "link/broadcast.hpp"
#include "membership/effects.hpp"

namespace rankrun::launcher {

class AcceptedLinks {
public:
    struct Settings {
        std::string key;
        int launchers = 0;          ///< how many may dial at once
        Duration connect_limit{0};  ///< for a peer to show the key, and say who it is
    };
    using OnInput = std::function<void(const net::Input&)>;

    AcceptedLinks(EventLoop& loop, os::UniqueFd listener, Settings settings, OnInput on_input);

    void send(const net::Send& send);
    void abort(ConnectionId id);
    void begin_term(int term) { tree_.begin_term(term); }
    /// Reports the connections on which only part of a message has come. Call it before each tick.
    void report_progress();
    /// In good order, which tells the peers that this launcher has left.
    void close();
    /// This launcher's address as the others reached it; loopback only if all of them used that.
    const std::string& reached_address() const { return reached_address_; }

private:
    struct Peer {
        std::optional<KeyedChannel> channel;
        Listener::Ticket ticket;  // until it has said who it is
        int ticks = 0;            // for which it has had that
        LauncherId id = 0;
        bool is_exit_watch = false;
        CacheAddress cache;
    };
    void accept(os::UniqueFd socket);
    void receive(ConnectionId id, Peer& peer, std::string_view bytes);
    void on_hello(Peer& peer, Hello& hello);
    void on_close(ConnectionId id, const Peer& peer);
    void drop_late_peers();

    EventLoop& loop_;
    Settings settings_;
    OnInput on_input_;
    std::string reached_address_ = "127.0.0.1";
    std::optional<Listener> listener_;
    ConnectionId last_id_ = 0;
    std::unordered_map<ConnectionId, std::unique_ptr<Peer>> peers_;
    std::unordered_map<LauncherId, ConnectionId> exit_watches_;
    std::vector<std::unique_ptr<Peer>> dropped_;  // one cannot be destroyed from within its own handler
    BroadcastTree tree_;
    Timer sweep_, tick_;
};

}  // namespace rankrun::launcher
