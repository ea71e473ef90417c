// Serves PMI-1 and PMI-2 to one job's ranks. Each rank inherits a socket, or, under --pmi-port, connects to a
// loopback port.
#pragma once

#include "ranks/environment.hpp"
#include "serve/pmi/session.hpp"
#include "serve/socket_peer.hpp"

namespace rankrun::launcher {

/// Returns a notice if a rank's stderr shows that MPICH found its PMI descriptor closed. The wrapper that
/// closed the descriptor may hide the failure.
std::optional<Notice> notice_on_closed_pmi(const std::string& words);

class PmiServer {
public:
    PmiServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks, bool on_port);

    /// Returns the address at which a rank finds this server, and the socket that the rank must inherit, if
    /// any.
    std::pair<PmiAddress, os::UniqueFd> open(int rank);
    /// Handles the last messages of a rank that has died, and closes its sockets.
    Progress retire(int rank);
    bool holds(int rank) const { return server_.barriers.holds(rank); }

private:
    void accept(os::UniqueFd socket);

    PmiJob job_;
    SocketPeer::Server server_;
    std::map<int, Client<PmiSession>> inherited_;  // by rank
    std::optional<Listener> listener_;
    std::list<Client<PmiSession>> accepted_;
    bool told_of_other_user_ = false;
};

}  // namespace rankrun::launcher
