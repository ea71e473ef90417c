#include "link/accepted_links.hpp"

#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kTicksToIdentify = 10;

// Empty for loopback.
std::string plain_address(std::string address) {
    if (address.starts_with("::ffff:")) address.erase(0, address.rfind(':') + 1);
    return os::is_loopback(address) ? "" : address;
}

}  // namespace

AcceptedLinks::AcceptedLinks(EventLoop& loop, os::UniqueFd listener, Settings settings, OnInput on_input)
    : loop_(loop),
      settings_(std::move(settings)),
      on_input_(std::move(on_input)),
      sweep_(loop, [this] { dropped_.clear(); }),
      tick_(loop, [this] { drop_late_peers(); }) {
    listener_.emplace(loop, std::move(listener), [this](os::UniqueFd socket) { accept(std::move(socket)); });
}

// Peers without the key must not use up the descriptors. The oldest makes way, so that they keep nobody out.
void AcceptedLinks::accept(os::UniqueFd socket) {
    constexpr std::ptrdiff_t kSpare = 128;
    if (std::ssize(unidentified_) >= kSpare &&
        std::ssize(peers_) >= 2 * std::ptrdiff_t{settings_.launchers} + kSpare)
        abort(unidentified_.begin()->first);
    const ConnectionId id = --last_id_;
    Peer& peer = *(peers_[id] = std::make_unique<Peer>());
    peer.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, settings_.key, [] {},
        [this, id, &peer](std::string_view bytes) { receive(id, peer, bytes); },
        [this, id, &peer](const std::string&) { on_close(id, peer); });
    unidentified_[id] = 0;
    if (!tick_.active()) tick_.start(settings_.connect_limit / kTicksToIdentify);
}

void AcceptedLinks::drop_late_peers() {
    for (auto next = unidentified_.begin(); next != unidentified_.end();) {
        auto& [id, ticks] = *next++;
        if (++ticks > kTicksToIdentify) abort(id);
    }
    if (!unidentified_.empty()) tick_.start(settings_.connect_limit / kTicksToIdentify);
}

void AcceptedLinks::receive(ConnectionId id, Peer& peer, std::string_view bytes) {
    peer.channel->take_heard();
    auto upward = wire::decode<Upward>(bytes);
    if (auto* const message = std::get_if<Message>(&upward)) {
        if (auto* const hello = std::get_if<Hello>(message)) on_hello(id, peer, *hello);
        on_input_(net::Received{id, share(std::move(*message))});
    } else if (const auto* const watch = std::get_if<ExitWatch>(&upward)) {
        peer.id = watch->id;
        peer.is_exit_watch = true;
        unidentified_.erase(id);
        abort(exit_watches_[watch->id]);  // the reset of its last may have been lost in an outage
        exit_watches_[watch->id] = id;
    } else if (const auto* const depot = std::get_if<DepotAddress>(&upward)) {
        peer.depot = *depot;
    } else if (const auto* const claim = std::get_if<Claim>(&upward)) {
        dispatch_.answer(*claim, *peer.channel);
    } else {
        dispatch_.note_receipt(id, std::get<Receipt>(upward).id);
    }
}

void AcceptedLinks::on_hello(ConnectionId id, Peer& peer, Hello& hello) {
    peer.id = hello.id;
    unidentified_.erase(id);
    const std::string own = plain_address(os::local_endpoint(peer.channel->fd()).host);
    if (!own.empty()) reached_address_ = own;
    const std::string theirs = plain_address(os::peer_host(peer.channel->fd()));
    if (theirs != own) hello.address = theirs;
}

void AcceptedLinks::on_close(ConnectionId id, const Peer& peer) {
    abort(id);
    if (peer.id == 0) return;
    if (!peer.is_exit_watch) on_input_(net::Broken{id});
    if (peer.channel->hung_up()) on_input_(net::HungUp{.id = peer.id});
}

void AcceptedLinks::send(const net::Send& send) {
    std::vector<Dispatch::Recipient> recipients;
    for (const ConnectionId id : send.connections) {
        if (const auto found = peers_.find(id); found != peers_.end())
            recipients.push_back({id, &*found->second->channel, &found->second->depot});
    }
    dispatch_.send(std::move(recipients),
                   std::make_shared<const std::string>(encode_for_link(*send.message)));
}

void AcceptedLinks::abort(ConnectionId id) {
    auto entry = peers_.extract(id);
    if (!entry) return;
    Peer& peer = *dropped_.emplace_back(std::move(entry.mapped()));
    peer.channel->abort();
    if (peer.is_exit_watch) exit_watches_.erase(peer.id);
    unidentified_.erase(id);
    dispatch_.note_loss(id);
    sweep_.start({});
}

void AcceptedLinks::report_progress() {
    std::vector<ConnectionId> heard;
    for (const auto& [id, peer] : peers_) {
        if (peer->channel->take_heard()) heard.push_back(id);
    }
    for (const ConnectionId id : heard) on_input_(net::Progress{id});
}

void AcceptedLinks::close() {
    listener_.reset();
    for (const auto& [id, peer] : peers_) peer->channel->close();
}

}  // namespace rankrun::launcher
