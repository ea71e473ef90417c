// The links that other launchers open to this one. This class carries out membership's net::Send and
// net::Abort for accepted connections, whose ids are negative. A peer that does not prove that it has the
// job's key is dropped silently.
#pragma once

#include <unordered_map>

#include "link/broadcast.hpp"
#include "membership/effects.hpp"

namespace rankrun::launcher {

class AcceptedLinks {
public:
    struct Settings {
        std::string key;
        int launchers = 0;          ///< how many launchers may connect at once
        Duration connect_limit{0};  ///< how long a peer has to authenticate and identify itself
    };
    using OnInput = std::function<void(const net::Input&)>;

    AcceptedLinks(EventLoop& loop, os::UniqueFd listener, Settings settings, OnInput on_input);

    void send(const net::Send& send);
    void abort(ConnectionId id);
    void begin_term(int term) { tree_.begin_term(term); }
    /// Reports net::Progress for each connection on which only part of a message has arrived. Call this
    /// before each tick of the membership state machine.
    void report_progress();
    /// Closes all connections cleanly, which tells the peers that this launcher has left.
    void close();
    /// The address at which the other launchers reached this one. It is loopback only if all of them
    /// connected over loopback.
    const std::string& reached_address() const { return reached_address_; }

private:
    struct Peer {
        std::optional<KeyedChannel> channel;
        Listener::Ticket ticket;  // held until the peer has identified itself
        int ticks = 0;            // how long the peer has held its ticket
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
    /// A peer cannot be destroyed inside its own handler, so it waits here for `sweep_`.
    std::vector<std::unique_ptr<Peer>> dropped_;
    BroadcastTree tree_;
    Timer sweep_, tick_;
};

}  // namespace rankrun::launcher
