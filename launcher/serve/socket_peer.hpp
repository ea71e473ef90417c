// Implements Peer on a socket, and combines it with the session that handles the socket's input.
#pragma once

#include <algorithm>
#include <list>

#include "io/connection.hpp"
#include "serve/barriers.hpp"
#include "serve/peer.hpp"

namespace rankrun::launcher {

class SocketPeer : public Peer {
public:
    /// The state that all clients of one server share.
    struct Server {
        EventLoop& loop;
        ServedJob job;
        ServerHooks hooks;
        Barriers barriers;
        const char* protocol;  ///< the protocol's name, for messages
    };

    SocketPeer(Server& server, os::UniqueFd socket);

    void send(std::string_view bytes) override { connection_.send(bytes); }
    void enter_barrier(int rank, const std::vector<int>& ranks, const std::string& tag,
                       std::function<void()> then) override;
    void ask(int rank, Request request, std::function<void(const Answer&)> then) override;
    void count_start(int rank) override { server_.barriers.count_start(rank); }
    void abort(int rank, int status, const std::string& message) override;

    Connection& connection() { return connection_; }

    Listener::Ticket ticket;  ///< held until the session knows its rank

private:
    /// May throw ProtocolError. That closes the connection, and fails the client's rank if the rank is known.
    virtual void receive(std::string_view bytes) = 0;
    virtual std::optional<int> rank() const = 0;
    void on_data(std::string_view bytes);

    Server& server_;
    Connection connection_;
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

/// A SocketPeer with its session. `Session` must have receive() and rank(), and is constructed from the Peer
/// and `arguments`.
template <class Session>
class Client final : public SocketPeer {
public:
    Client(Server& server, os::UniqueFd socket, auto&&... arguments)
        : SocketPeer(server, std::move(socket)), session(*this, arguments...) {}
    std::optional<int> rank() const override { return session.rank(); }

    Session session;

private:
    void receive(std::string_view bytes) override { session.receive(bytes); }
};

/// Adds a client that `listener` has accepted, and removes the clients whose connections have closed.
template <class Session>
void add_client(std::list<Client<Session>>& clients, Listener& listener, SocketPeer::Server& server,
                auto&&... arguments) {
    clients.remove_if([](Client<Session>& client) { return !client.connection().open(); });
    SocketPeer& client = clients.emplace_back(server, std::forward<decltype(arguments)>(arguments)...);
    client.ticket =
        listener.await_authentication(server.job.node.ranks, [&client] { client.connection().close(); });
}

}  // namespace rankrun::launcher
