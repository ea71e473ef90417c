#include "inspect/admin_socket.hpp"

#include <fmt/core.h>

#include "os/random.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxClients = 16, kLongestUnread = std::size_t{1} << 20;

}  // namespace

// Any user can bind any abstract name, so the name ends with a random part that cannot be predicted.
AdminSocket::AdminSocket(EventLoop& loop, const std::string& job, int launcher,
                         std::function<void(QueryRequest)> on_request)
    : loop_(loop),
      on_request_(std::move(on_request)),
      listener_(
          loop,
          os::listen_unix('\0' +
                          fmt::format("{}{}-{}-{}", admin::own_prefix(), job, launcher, os::random_hex(8))),
          [this](os::UniqueFd socket) { admit(std::move(socket)); }, false) {}

void AdminSocket::admit(os::UniqueFd socket) {
    if (!os::peer_is_own_user(socket.get())) return;
    std::erase_if(clients_, [](const auto& each) { return !each.second.connection->open(); });
    if (clients_.size() == kMaxClients) clients_.erase(clients_.begin());
    const std::uint64_t id = ++admitted_;
    clients_[id]
        .connection
        .emplace(
            loop_, std::move(socket), [this, id](std::string_view bytes) { hear(id, bytes); },
            [](const std::string&) {})
        .send(admin::lines_of(greeting_));
}

void AdminSocket::hear(std::uint64_t id, std::string_view bytes) {
    Client& client = clients_.at(id);
    client.lines.feed(bytes);
    while (const auto message = client.lines.next()) {
        const Query query = wire::decode<admin::Request>(*message).query;
        const bool follows = query.kind == Query::Kind::follow;
        if (client.waits || query.kind > Query::Kind::signal || query.length > kLongestLook ||
            (!follows && client.connection->unsent() > 0))
            throw ProtocolError("a request is out of turn");
        client.waits = !follows;
        on_request_({id, query});
    }
}

void AdminSocket::answer(const QueryReply& reply) {
    const auto entry = clients_.find(reply.id);
    if (entry == clients_.end()) return;
    Client& client = entry->second;
    client.waits = false;
    if (reply.followed && client.connection->unsent() > kLongestUnread) {
        client.missed_output = true;
        return;
    }
    if (std::exchange(client.missed_output, false))
        client.connection->send(
            admin::lines_of(QueryResult{.notes = {"left out output that came faster than it was read"}}));
    client.connection->send(admin::lines_of(reply.result));
}

}  // namespace rankrun::launcher
