// Serves PMI-1 to one attempt's ranks, each on a socket that it inherits.
#pragma once

#include <map>

#include "io/connection.hpp"
#include "serve/pmi1_protocol.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

class Pmi1Server {
public:
    Pmi1Server(EventLoop& loop, const Launch& launch, const Seat& seat, ServerHooks hooks);

    /// The rank's end of a new socket.
    os::UniqueFd open(int rank);
    /// Handles the last words of a rank that has died, and closes its socket.
    Progress retire(int rank);
    void complete(const Fence& barrier);

private:
    struct Client {
        std::optional<Connection> connection;
        Pmi1Session session;
        int barriers = 0;
    };
    void receive(int rank, Client& client, std::string_view bytes);

    EventLoop& loop_;
    ServerHooks hooks_;
    Pmi1Store store_;
    std::map<int, Client> clients_;
    int ranks_, waiting_ = 0;
};

}  // namespace rankrun::launcher
