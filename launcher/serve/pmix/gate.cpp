#include "serve/pmix/gate.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <algorithm>

#include "io/limits.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr std::size_t kSpareClients = 128;

// PMIx leaves Nagle's algorithm on, so a delayed acknowledgement would hold its next message up for 40 ms.
void acknowledge_now(const Connection& connection) {
    const int on = 1;
    ::setsockopt(connection.fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

PmixGate::PmixGate(EventLoop& loop, const Launch& launch, const Seat& seat, HubCalls& hub,
                   PmixDisconnects& disconnects, OpenServer open_server)
    : loop_(loop),
      launch_(launch),
      seat_(seat),
      hub_(hub),
      disconnects_(disconnects),
      open_server_(std::move(open_server)),
      namespace_(pmix_namespace_of(launch, launch.job)),
      listener_(loop, os::listen_tcp({kLoopback, 0}),
                [this](os::UniqueFd socket) { accept(std::move(socket)); }),
      sweeper_(loop, [this] { sweep(); }) {}

void PmixGate::describe(os::Environment& variables) const {
    const std::string uri = fmt::format("{}.{};tcp4://{}", kPmixServerNamespace, seat_.launcher,
                                        os::local_endpoint(listener_.fd()).text());
    for (const char* const version : {"41", "4", "3", "21", "2"}) {
        variables.set(fmt::format("PMIX_SERVER_URI{}", version), uri);
    }
    variables.set("PMIX_NAMESPACE", namespace_);
    variables.set("PMIX_HOSTNAME", pmix_node_name(seat_));
    variables.set("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC");
    for (const char* const name : {"PMIX_SECURITY_MODE", "PMIX_MCA_psec"}) variables.set(name, kPmixSecurity);
}

Progress PmixGate::retire(int rank) {
    Progress progress;
    const auto [first, last] = by_rank_.equal_range(rank);
    for (auto entry = first; entry != last; ++entry) {
        Client& client = *entry->second;
        client.rank_side->catch_up();
        // PMIx_Finalize() gives up on a busy server after 2 s, so that may be what is unanswered.
        progress.unfinalized |= !client.finalized && client.tap.answered();
    }
    by_rank_.erase(rank);
    if (const auto fences = fences_.extract(rank)) progress.fences = fences.mapped();
    return progress;
}

bool PmixGate::holds(int rank) const {
    const auto [first, last] = by_rank_.equal_range(rank);
    return std::any_of(first, last, [](const auto& entry) { return entry.second->tap.waits_for_ranks(); });
}

// A rank may run several clients at once, and the library does not say which it was.
void PmixGate::finalized(int rank) {
    Client* latest = nullptr;
    const auto [first, last] = by_rank_.equal_range(rank);
    for (auto entry = first; entry != last; ++entry) {
        Client* const client = entry->second;
        if (!client->finalized && (latest == nullptr || client->spoke > latest->spoke)) latest = client;
    }
    if (latest != nullptr) latest->finalized = true;
}

void PmixGate::hang_up() {
    for (Client& client : clients_) {
        if (client.server_side) disconnects_.close(*client.server_side);
    }
}

void PmixGate::accept(os::UniqueFd socket) {
    strangers_.remove_if([](const Client& stranger) { return !stranger.rank_side->open(); });
    if (strangers_.size() >= static_cast<std::size_t>(seat_.ranks) + kSpareClients) strangers_.pop_front();

    Client& client = strangers_.emplace_back(PmixTap(namespace_, launch_.layout.ranks));
    client.rank_side.emplace(
        loop_, std::move(socket), [this, &client](std::string_view bytes) { relay(client, bytes); },
        [](const std::string&) {});
}

void PmixGate::relay(Client& client, std::string_view bytes) {
    const int fences_before = client.tap.fences();
    client.tap.read(bytes);
    client.spoke = ++messages_;
    if (client.server_side && client.request.empty() && !disconnects_.pending()) {
        client.server_side->send(bytes);
    } else {
        client.request += bytes;
        if (!client.tap.rank()) return;
        if (!client.admitted) admit(client);
        pass_on(client);
    }
    acknowledge_now(*client.rank_side);
    int& fences = fences_[*client.tap.rank()];
    fences += client.tap.fences() - fences_before;
    if (fences <= most_fences_) return;
    most_fences_ = fences;
    hub_.send(FenceReached{Protocol::pmix, fences, launch_.job});
}

void PmixGate::admit(Client& client) {
    if (!seat_.holds(*client.tap.rank())) throw ProtocolError("not a rank of this launcher");
    client.admitted = true;
    sweep_due_ |= fences_.contains(*client.tap.rank());
    sweep_soon();
    by_rank_.emplace(*client.tap.rank(), &client);
    const auto place =
        std::find_if(strangers_.begin(), strangers_.end(), [&](const Client& c) { return &c == &client; });
    clients_.splice(clients_.end(), strangers_, place);
}

// A new client is not even connected meanwhile, since the library would do nothing but wait for its request.
void PmixGate::pass_on(Client& client) {
    if (client.request.empty()) return;
    if (!disconnects_.pending()) {
        if (!client.server_side) return connect(client);
        return client.server_side->send(std::exchange(client.request, {}));
    }
    if (*holding_) return;
    *holding_ = true;
    disconnects_.then([this, gate_lives = std::weak_ptr(holding_)] {
        if (gate_lives.expired()) return;
        *holding_ = false;
        for (Client& each : clients_) pass_on(each);
    });
}

void PmixGate::connect(Client& client) {
    const std::uint16_t port = open_server_({launch_.job, *client.tap.rank()}, client.tap.version());
    if (port == 0) return client.rank_side->close();
    os::UniqueFd socket;
    try {
        socket = os::begin_connect_tcp({kLoopback, port});
    } catch (const os::SystemError& error) {
        throw resource_error("cannot connect a rank to the PMIx server", error.code());
    }
    // The library would stop accepting without a word, or exit.
    if (is_near_open_file_limit(socket.get()))
        throw resource_error("cannot connect a rank to the PMIx server", EMFILE);
    client.server_side.emplace(
        loop_, std::move(socket),
        [this, &client](std::string_view bytes) {
            client.tap.read_replies(bytes);
            client.rank_side->send(bytes);
            acknowledge_now(*client.server_side);
            sweep_soon();
        },
        [&client](const std::string&) { client.rank_side->close(); });
    client.server_side->send(without_padding(std::exchange(client.request, {})));
}

// Never from inside a connection's own handler.
void PmixGate::sweep_soon() {
    if (sweep_due_ && !sweeper_.active()) sweeper_.start({});
}

void PmixGate::sweep() {
    if (std::any_of(clients_.begin(), clients_.end(),
                    [](const Client& each) { return each.tap.waits_for_ranks(); }))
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
