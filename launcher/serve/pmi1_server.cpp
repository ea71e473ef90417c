#include "serve/pmi1_server.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <array>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"

namespace rankrun::launcher {

Pmi1Server::Pmi1Server(EventLoop& loop, const Launch& launch, const Seat& seat, ServerHooks hooks)
    : loop_(loop),
      hooks_(std::move(hooks)),
      store_(fmt::format("rankrun-{}-{}", launch.job_id, launch.attempt), launch.layout),
      ranks_(seat.ranks) {}

os::UniqueFd Pmi1Server::open(int rank) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw resource_error("cannot make a rank's PMI socket");
    }
    Client& client = clients_[rank];
    client.connection.emplace(
        loop_, os::UniqueFd(ends[0]),
        [this, rank, &client](std::string_view bytes) { receive(rank, client, bytes); },
        [](const std::string&) {});
    return os::UniqueFd(ends[1]);
}

Progress Pmi1Server::retire(int rank) {
    Client& client = clients_.at(rank);
    client.connection->catch_up();
    const Progress progress{client.barriers, client.session.unfinalized()};
    clients_.erase(rank);
    return progress;
}

void Pmi1Server::complete(const Fence& barrier) {
    store_.merge(barrier.data);
    waiting_ = 0;
    for (auto& [rank, client] : clients_) client.connection->send(client.session.leave_barrier());
}

void Pmi1Server::receive(int rank, Client& client, std::string_view bytes) {
    constexpr std::size_t kMostUnread = std::size_t{1} << 20;
    Pmi1Session::Outcome outcome;
    try {
        outcome = client.session.receive(bytes, store_);
        if (client.connection->unsent() > kMostUnread) throw ProtocolError("the replies are not being read");
    } catch (const ProtocolError& error) {
        hooks_.fail_rank(rank, Reason::abort, kExitError,
                         fmt::format("broke the PMI-1 protocol ({})", error.what()));
        throw;
    }
    client.connection->send(outcome.reply);
    if (outcome.abort_code) hooks_.abort(rank, *outcome.abort_code, "");
    if (!outcome.entered_barrier) return;
    ++client.barriers;
    if (++waiting_ == 1) hooks_.to_hub(FenceReached{Protocol::pmi1, client.barriers});
    if (waiting_ == ranks_) hooks_.to_hub(Fence{Protocol::pmi1, {}, store_.take_new()});
}

}  // namespace rankrun::launcher
