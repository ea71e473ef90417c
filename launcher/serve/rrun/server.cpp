#include "serve/rrun/server.hpp"

#include "os/random.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

RrunServer::RrunServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks)
    : server_{loop, job, hooks, Barriers(Protocol::rrun, job, hooks.hub), "RapidsMPF"},
      token_(os::random_hex(64)),
      listener_(loop, os::listen_tcp({"127.0.0.1", 0}), [this](os::UniqueFd socket) {
          make_room(clients_, server_.job.seat);
          clients_.emplace_back(server_, std::move(socket), server_.job, token_);
      }) {}

void RrunServer::describe(os::Environment& variables) const {
    variables.set("RRUN_SOCKET_ADDR", os::local_endpoint(listener_.fd()).text());
    variables.set("RRUN_SOCKET_TOKEN", token_);
}

Progress RrunServer::retire(int rank) {
    clients_.remove_if([rank](Client<RrunSession>& client) {
        if (client.rank() == rank) client.connection().catch_up();
        return client.rank() == rank;
    });
    return {.fences = server_.barriers.retire(rank)};
}

}  // namespace rankrun::launcher
