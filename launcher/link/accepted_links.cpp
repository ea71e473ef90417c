#include "link/accepted_links.hpp"

#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kTicksToIdentify = 10;

// Strips the prefix of an IPv4-mapped address. Returns "" for a loopback address.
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

void AcceptedLinks::accept(os::UniqueFd socket) {
    const ConnectionId id = --last_id_;
    Peer& peer = *(peers_[id] = std::make_unique<Peer>());
    peer.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, settings_.key, [] {},
        [this, id, &peer](std::string_view bytes) { receive(id, peer, bytes); },
        [this, id, &peer](const std::string&) { on_close(id, peer); });
    peer.ticket = listener_->await_authentication(2 * settings_.launchers, [this, id] { abort(id); });
    if (!tick_.active()) tick_.start(settings_.connect_limit / kTicksToIdentify);
}

void AcceptedLinks::drop_late_peers() {
    std::vector<ConnectionId> late;
    for (const auto& [id, peer] : peers_) {
        if (!peer->ticket) continue;
        if (++peer->ticks > kTicksToIdentify) late.push_back(id);
        tick_.start(settings_.connect_limit / kTicksToIdentify);
    }
    for (const ConnectionId id : late) abort(id);
}

void AcceptedLinks::receive(ConnectionId id, Peer& peer, std::string_view bytes) {
    peer.channel->take_heard();
    auto upward = wire::decode<Upward>(bytes);
    if (auto* const message = std::get_if<Message>(&upward)) {
        if (auto* const hello = std::get_if<Hello>(message)) on_hello(peer, *hello);
        on_input_(net::Received{id, share(std::move(*message))});
    } else if (const auto* const watch = std::get_if<ExitWatch>(&upward)) {
        peer.id = watch->id;
        peer.is_exit_watch = true;
        peer.ticket.reset();
        // Drop this launcher's previous exit watch, whose reset may have been lost in a network outage.
        abort(exit_watches_[watch->id]);
        exit_watches_[watch->id] = id;
    } else if (const auto* const cache = std::get_if<CacheAddress>(&upward)) {
        peer.cache = *cache;
    } else if (const auto* const request = std::get_if<Fetch>(&upward)) {
        tree_.answer(*request, *peer.channel);
    } else {
        tree_.note_ack(id, std::get<Ack>(upward).id);
    }
}

void AcceptedLinks::on_hello(Peer& peer, Hello& hello) {
    peer.id = hello.id;
    peer.ticket.reset();
    const std::string own = plain_address(os::local_endpoint(peer.channel->fd()).host);
    if (!own.empty()) reached_address_ = own;
    const std::string theirs = plain_address(os::peer_host(peer.channel->fd()));
    hello.address = theirs != own ? theirs : "";
}

void AcceptedLinks::on_close(ConnectionId id, const Peer& peer) {
    abort(id);
    if (peer.id == 0) return;
    if (!peer.is_exit_watch) on_input_(net::Broken{id});
    if (peer.channel->hung_up()) on_input_(net::HungUp{.id = peer.id});
}

void AcceptedLinks::send(const net::Send& send) {
    std::vector<BroadcastTree::Recipient> recipients;
    for (const ConnectionId id : send.connections) {
        if (const auto found = peers_.find(id); found != peers_.end())
            recipients.push_back({id, &*found->second->channel, &found->second->cache});
    }
    tree_.send(std::move(recipients), std::make_shared<const std::string>(encode_for_link(*send.message)));
}

void AcceptedLinks::abort(ConnectionId id) {
    auto entry = peers_.extract(id);
    if (!entry) return;
    Peer& peer = *dropped_.emplace_back(std::move(entry.mapped()));
    peer.channel->abort();
    if (peer.is_exit_watch) exit_watches_.erase(peer.id);
    peer.ticket.reset();
    tree_.note_loss(id);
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
