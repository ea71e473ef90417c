#include "serve/pmix/proxy.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <algorithm>

#include "io/limits.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

// PMIx leaves Nagle's algorithm on, so a delayed ACK would hold up its next message for 40 ms.
void acknowledge_now(const Connection& connection) {
    const int on = 1;
    ::setsockopt(connection.fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

PmixProxy::PmixProxy(EventLoop& loop, const Launch& launch, const NodeAssignment& node, HubCalls& hub,
                     PmixDisconnects& disconnects, OpenServer open_server)
    : loop_(loop),
      launch_(launch),
      node_(node),
      hub_(hub),
      disconnects_(disconnects),
      open_server_(std::move(open_server)),
      namespace_(pmix_namespace_of(launch, launch.job)),
      listener_(loop, os::listen_tcp({kLoopback, 0}),
                [this](os::UniqueFd socket) { accept(std::move(socket)); }),
      sweeper_(loop, [this] { sweep(); }) {}

void PmixProxy::describe(ServerAddresses& addresses) const {
    addresses.pmix_uri = fmt::format("{}.{};tcp4://{}", kPmixServerNamespace, node_.launcher,
                                     os::local_endpoint(listener_.fd()).text());
    addresses.pmix_namespace = namespace_;
    addresses.pmix_host = pmix_node_name(node_);
    addresses.pmix_security = kPmixSecurity;
}

Progress PmixProxy::retire(int rank) {
    Progress progress;
    const auto [first, last] = by_rank_.equal_range(rank);
    for (auto entry = first; entry != last; ++entry) {
        Client& client = *entry->second;
        client.rank_side->catch_up();
        // PMIx_Finalize() gives up on a busy server after 2 s. If the last command is unanswered, it may have
        // been the finalize, so the client does not count as unfinalized.
        progress.unfinalized |= !client.finalized && client.parser.answered();
    }
    by_rank_.erase(rank);
    if (const auto fences = fences_.extract(rank)) progress.fences = fences.mapped();
    return progress;
}

bool PmixProxy::holds(int rank) const {
    const auto [first, last] = by_rank_.equal_range(rank);
    return std::any_of(first, last, [](const auto& entry) { return entry.second->parser.waits_for_ranks(); });
}

// A rank may run several clients at once, and the library does not say which one finalized. Assume that it
// was the one that sent something most recently.
void PmixProxy::finalized(int rank) {
    Client* latest = nullptr;
    const auto [first, last] = by_rank_.equal_range(rank);
    for (auto entry = first; entry != last; ++entry) {
        Client* const client = entry->second;
        if (!client->finalized && (latest == nullptr || client->spoke > latest->spoke)) latest = client;
    }
    if (latest != nullptr) latest->finalized = true;
}

void PmixProxy::hang_up() {
    for (Client& client : clients_) {
        if (client.server_side) disconnects_.close(*client.server_side);
    }
}

void PmixProxy::accept(os::UniqueFd socket) {
    unauthenticated_.remove_if([](const Client& each) { return !each.rank_side->open(); });

    Client& client = unauthenticated_.emplace_back(PmixParser(namespace_, launch_.layout.ranks));
    client.ticket = listener_.await_authentication(node_.ranks, [&client] { client.rank_side->close(); });
    client.rank_side.emplace(
        loop_, std::move(socket), [this, &client](std::string_view bytes) { relay(client, bytes); },
        [](const std::string&) {});
}

void PmixProxy::relay(Client& client, std::string_view bytes) {
    const int fences_before = client.parser.fences();
    client.parser.read(bytes);
    client.spoke = ++messages_;
    if (client.server_side && client.request.empty() && !disconnects_.pending()) {
        client.server_side->send(bytes);
    } else {
        client.request += bytes;
        if (!client.parser.rank()) return;
        if (client.ticket) admit(client);
        pass_on(client);
    }
    acknowledge_now(*client.rank_side);
    int& fences = fences_[*client.parser.rank()];
    fences += client.parser.fences() - fences_before;
    if (fences <= most_fences_) return;
    most_fences_ = fences;
    hub_.send(FenceReached{Protocol::pmix, fences, launch_.job});
}

void PmixProxy::admit(Client& client) {
    if (!node_.holds(*client.parser.rank())) throw ProtocolError("not a rank of this launcher");
    client.ticket.reset();
    sweep_due_ |= fences_.contains(*client.parser.rank());
    sweep_soon();
    by_rank_.emplace(*client.parser.rank(), &client);
    const auto place = std::ranges::find_if(unauthenticated_, [&](const Client& c) { return &c == &client; });
    clients_.splice(clients_.end(), unauthenticated_, place);
}

// Forwards a client's buffered bytes once no disconnection is pending. Until then a new client is not even
// connected to the library, because the library would do nothing but wait for its connection request.
void PmixProxy::pass_on(Client& client) {
    if (client.request.empty()) return;
    if (!disconnects_.pending()) {
        if (!client.server_side) return connect(client);
        return client.server_side->send(std::exchange(client.request, {}));
    }
    if (*holding_) return;
    *holding_ = true;
    disconnects_.then([this, proxy_lives = std::weak_ptr(holding_)] {
        if (proxy_lives.expired()) return;
        *holding_ = false;
        for (Client& each : clients_) pass_on(each);
    });
}

void PmixProxy::connect(Client& client) {
    const std::uint16_t port = open_server_({launch_.job, *client.parser.rank()}, client.parser.version());
    if (port == 0) return client.rank_side->close();
    os::UniqueFd socket;
    try {
        socket = os::begin_connect_tcp({kLoopback, port});
    } catch (const os::SystemError& error) {
        throw resource_error("cannot connect a rank to the PMIx server", error.code());
    }
    // Out of descriptors, the library would silently stop accepting connections, or exit.
    if (is_near_open_file_limit(socket.get()))
        throw resource_error("cannot connect a rank to the PMIx server", EMFILE);
    client.server_side.emplace(
        loop_, std::move(socket),
        [this, &client](std::string_view bytes) {
            client.parser.read_replies(bytes);
            client.rank_side->send(bytes);
            acknowledge_now(*client.server_side);
            sweep_soon();
        },
        [&client](const std::string&) { client.rank_side->close(); });
    client.server_side->send(without_padding(std::exchange(client.request, {})));
}

// Uses a timer, because sweep() destroys connections and so must not run inside a connection's own handler.
void PmixProxy::sweep_soon() {
    if (sweep_due_ && !sweeper_.active()) sweeper_.start({});
}

void PmixProxy::sweep() {
    if (std::ranges::any_of(clients_, [](const Client& each) { return each.parser.waits_for_ranks(); }))
        return;
    sweep_due_ = false;
    const auto spent = [](const Client& client) { return client.finalized && !client.rank_side->open(); };
    for (Client& client : clients_) {
        if (spent(client) && client.server_side) disconnects_.close(*client.server_side);
    }
    std::erase_if(by_rank_, [&](const auto& entry) { return spent(*entry.second); });
    clients_.remove_if(spent);
}

}  // namespace rankrun::launcher
