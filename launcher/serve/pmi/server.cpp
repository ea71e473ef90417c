#include "serve/pmi/server.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/limits.hpp"
#include "os/peer_user.hpp"
#include "os/random.hpp"
#include "os/sockets.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

std::optional<Notice> notice_on_closed_pmi(const std::string& words) {
    if (words.find(" error; fd=" + std::to_string(kExtraDescriptor) + " buf=:cmd=init") == std::string::npos)
        return std::nullopt;
    return Notice{
        "a wrapper closed the descriptor through which MPICH reaches rankrun; --pmi-port needs none", true};
}

PmiServer::PmiServer(EventLoop& loop, ServedJob job, const ServerHooks& hooks, bool on_port)
    : job_(job),
      server_{loop, job, hooks,
              Barriers(Protocol::pmi, job, hooks.hub,
                       {.share = [this](bool whole_job) { return job_.store.share(whole_job); },
                        .merge = [this](const auto& pairs) { job_.store.merge(pairs); }}),
              "PMI-1"} {
    job_.on_name = hooks.on_pmi_name;

    if (!on_port) return;
    listener_.emplace(loop, os::listen_tcp({"127.0.0.1", 0}),
                      [this](os::UniqueFd socket) { accept(std::move(socket)); });
}

// A PMI_ID is too short to keep other users out, so the peer's user id is checked too. Root is accepted,
// because sudo is one of the wrappers that close descriptors.
void PmiServer::accept(os::UniqueFd socket) {
    const std::optional<uid_t> user = os::tcp_peer_user(socket.get());
    if (user == ::geteuid() || user == uid_t{0}) {
        add_client(accepted_, *listener_, server_, std::move(socket), job_, std::nullopt);
    } else if (!told_of_other_user_) {
        told_of_other_user_ = true;
        const std::string who = user ? fmt::format("another user (uid {})", *user) : "an unknown user";
        server_.hooks.hub.send(
            Notice{.text = fmt::format("turned away a process of {} at the PMI port; "
                                       "with --pmi-port, ranks must run as rankrun's user or as root",
                                       who),
                   .explains_error = true});
    }
}

std::pair<PmiAddress, os::UniqueFd> PmiServer::open(int rank) {
    if (listener_) {
        int id = 0;
        do {
            id = static_cast<int>(std::stoul(os::random_hex(8), nullptr, 16) >> 1);
        } while (!job_.ranks_by_id.emplace(id, rank).second);
        return {PmiAddress{os::local_endpoint(listener_->fd()).text(), id}, os::UniqueFd()};
    }
    auto [own_end, ranks_end] = make_socket_pair(SOCK_STREAM, /*watched=*/false);
    inherited_.try_emplace(rank, server_, std::move(own_end), job_, rank);
    return {PmiAddress(), std::move(ranks_end)};
}

Progress PmiServer::retire(int rank) {
    Progress progress;
    const auto hear_out = [&](Client<PmiSession>& client) {
        if (client.rank() != rank) return false;
        client.connection().catch_up();
        progress.unfinalized |= client.session.unfinalized();
        return true;
    };
    if (const auto client = inherited_.extract(rank)) hear_out(client.mapped());
    accepted_.remove_if(hear_out);
    std::erase_if(job_.ranks_by_id, [rank](const auto& entry) { return entry.second == rank; });
    progress.fences = server_.barriers.retire(rank);
    return progress;
}

}  // namespace rankrun::launcher
