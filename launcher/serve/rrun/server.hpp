// Serves rrun's protocol to one job's ranks on a loopback port. Values and barriers reach other nodes through
// the hub.
#pragma once

#include "os/sockets.hpp"
#include "serve/rrun/session.hpp"
#include "serve/socket_peer.hpp"

namespace rankrun::launcher {

class RrunServer {
public:
    RrunServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks);

    std::string address() const { return os::local_endpoint(listener_.fd()).text(); }
    const std::string& token() const { return token_; }
    /// Handles the last messages of a rank that has died, and closes its sockets.
    Progress retire(int rank);
    bool holds(int rank) const { return server_.barriers.holds(rank); }

private:
    SocketPeer::Server server_;
    std::string token_;
    Listener listener_;
    std::list<Client<RrunSession>> clients_;
};

}  // namespace rankrun::launcher
