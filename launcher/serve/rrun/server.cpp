#include "serve/rrun/server.hpp"

#include "os/random.hpp"

namespace rankrun::launcher {

RrunServer::RrunServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks)
    : server_{loop, job, hooks, Barriers(Protocol::rrun, job, hooks.hub), "RapidsMPF"},
      token_(os::random_hex(64)),
      listener_(loop, os::listen_tcp({"127.0.0.1", 0}), [this](os::UniqueFd socket) {
          add_client(clients_, listener_, server_, std::move(socket), server_.job, token_);
      }) {}

Progress RrunServer::retire(int rank) {
    clients_.remove_if([rank](Client<RrunSession>& client) {
        if (client.rank() == rank) client.connection().catch_up();
        return client.rank() == rank;
    });
    return {.fences = server_.barriers.retire(rank)};
}

}  // namespace rankrun::launcher
