#include "serve/socket_peer.hpp"

#include <fmt/core.h>

namespace rankrun::launcher {

SocketPeer::SocketPeer(Server& server, os::UniqueFd socket)
    : server_(server),
      connection_(
          server.loop, std::move(socket), [this](std::string_view bytes) { on_data(bytes); },
          [](const std::string&) {}) {}

void SocketPeer::enter_barrier(int rank, const std::vector<int>& ranks, const std::string& tag,
                               std::function<void()> then) {
    server_.barriers.enter(rank, ranks, tag, [alive = std::weak_ptr(alive_), then = std::move(then)] {
        if (!alive.expired()) then();
    });
}

void SocketPeer::ask(int rank, Request request, std::function<void(const Answer&)> then) {
    server_.hooks.hub.ask(server_.job.id(rank), std::move(request),
                          [alive = std::weak_ptr(alive_), then = std::move(then)](const Answer& answer) {
                              if (!alive.expired()) then(answer);
                          });
}

void SocketPeer::abort(int rank, int status, const std::string& message) {
    server_.hooks.abort(server_.job.id(rank), status, message);
}

void SocketPeer::on_data(std::string_view bytes) {
    constexpr std::size_t kMaxUnread = std::size_t{1} << 20;
    try {
        if (connection_.unsent() > kMaxUnread) throw ProtocolError("the replies are not being read");
        receive(bytes);
        if (rank()) ticket.reset();
    } catch (const ProtocolError& error) {
        if (const auto known = rank()) {
            server_.hooks.fail_rank(
                server_.job.id(*known), Reason::abort, kExitError,
                fmt::format("broke the {} protocol ({})", server_.protocol, error.what()));
        }
        throw;
    }
}

}  // namespace rankrun::launcher
