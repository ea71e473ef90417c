// Serves PMI-1 and PMI-2 to one job's ranks: each on a socket that it inherits, or under --pmi-port on
// loopback.
#pragma once

#include "ranks/environment.hpp"
#include "serve/pmi/session.hpp"
#include "serve/socket_peer.hpp"

namespace rankrun::launcher {

/// If what a rank wrote to stderr shows that MPICH found its descriptor closed. The wrapper may hide the
/// failure.
std::optional<Notice> notice_on_closed_pmi(const std::string& words);

class PmiServer {
public:
    PmiServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks, bool on_port);

    /// Where a rank finds this server, and the socket that it must inherit, if any.
    std::pair<PmiAddress, os::UniqueFd> open(int rank);
    /// Handles the last words of a rank that has died, and closes its sockets.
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
