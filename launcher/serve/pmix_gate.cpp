#include "serve/pmix_gate.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <algorithm>

#include "os/sockets.hpp"
#include "supervision/limits.hpp"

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

PmixGate::PmixGate(EventLoop& loop, const Launch& launch, const Seat& seat, ServerHooks hooks,
                   std::function<std::uint16_t()> start_server)
    : loop_(loop),
      launch_(launch),
      seat_(seat),
      hooks_(std::move(hooks)),
      start_server_(std::move(start_server)),
      listener_(loop, os::listen_tcp({kLoopback, 0}),
                [this](os::UniqueFd socket) { accept(std::move(socket)); }) {}

void PmixGate::describe(os::Environment& variables) const {
    const std::string uri = fmt::format("{}.{};tcp4://{}", kPmixServerNamespace, seat_.launcher,
                                        os::local_endpoint(listener_.fd()).text());
    for (const char* const version : {"41", "4", "3", "21", "2"}) {
        variables.set(fmt::format("PMIX_SERVER_URI{}", version), uri);
    }
    variables.set("PMIX_NAMESPACE", launch_.pmix_namespace);
    variables.set("PMIX_HOSTNAME", pmix_node_name(seat_));
    variables.set("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC");
    variables.set("PMIX_SECURITY_MODE", "native");
    variables.set("PMIX_GDS_MODULE", "hash");
    for (const auto& [name, value] : kPmixSettings) variables.set(name, value);
}

Progress PmixGate::retire(int rank) {
    Progress progress;
    const auto [first, last] = by_rank_.equal_range(rank);
    for (auto entry = first; entry != last; ++entry) {
        entry->second->rank_side->catch_up();
        progress.unfinalized |= entry->second->tap.progress().unfinalized;
    }
    by_rank_.erase(rank);
    if (const auto fences = fences_.extract(rank)) progress.fences = fences.mapped();
    return progress;
}

void PmixGate::accept(os::UniqueFd socket) {
    strangers_.remove_if([](const Client& stranger) { return !stranger.rank_side->open(); });
    if (strangers_.size() >= static_cast<std::size_t>(seat_.ranks) + kSpareClients) strangers_.pop_front();
    if (connected_ == 0 && clients_.size() > kSpareClients) forget_finished();

    Client& client = strangers_.emplace_back(PmixTap(launch_.pmix_namespace, launch_.layout.ranks));
    client.rank_side.emplace(
        loop_, std::move(socket), [this, &client](std::string_view bytes) { relay(client, bytes); },
        [this, &client](const std::string&) {
            if (client.server_side) --connected_;
        });
}

void PmixGate::relay(Client& client, std::string_view bytes) {
    const int fences_before = client.tap.progress().fences;
    client.tap.read(bytes);
    if (client.server_side) {
        client.server_side->send(bytes);
        acknowledge_now(*client.rank_side);
    } else {
        client.request += bytes;
        if (!client.tap.rank()) return;
        admit(client);
    }
    int& fences = fences_[*client.tap.rank()];
    fences += client.tap.progress().fences - fences_before;
    if (fences <= most_fences_) return;
    most_fences_ = fences;
    hooks_.to_hub(FenceReached{Protocol::pmix, fences});
}

void PmixGate::admit(Client& client) {
    if (!seat_.holds(*client.tap.rank())) throw ProtocolError("not a rank of this launcher");
    if (server_port_ == 0) server_port_ = start_server_();
    os::UniqueFd socket;
    try {
        socket = os::begin_connect_tcp({kLoopback, server_port_});
    } catch (const os::SystemError& error) {
        throw resource_error("cannot connect a rank to the PMIx server", error.code());
    }
    client.server_side.emplace(
        loop_, std::move(socket),
        [&client](std::string_view bytes) {
            client.rank_side->send(bytes);
            acknowledge_now(*client.server_side);
        },
        [this, &client](const std::string&) {
            if (client.rank_side->open()) --connected_;
            client.rank_side->close();
        });
    client.server_side->send(without_padding(std::exchange(client.request, {})));
    ++connected_;
    by_rank_.emplace(*client.tap.rank(), &client);
    const auto place =
        std::find_if(strangers_.begin(), strangers_.end(), [&](const Client& c) { return &c == &client; });
    clients_.splice(clients_.end(), strangers_, place);
}

// With nobody connected, no fence is in progress that the disconnections could spoil.
void PmixGate::forget_finished() {
    const auto finished = [](const Client& client) { return !client.tap.progress().unfinalized; };
    std::erase_if(by_rank_, [&](const auto& entry) { return finished(*entry.second); });
    clients_.remove_if(finished);
}

}  // namespace rankrun::launcher
