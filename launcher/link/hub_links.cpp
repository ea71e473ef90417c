#include "link/hub_links.hpp"

#include <algorithm>

#include "options/values.hpp"
#include "os/sockets.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

HubLinks::HubLinks(EventLoop& loop, os::UniqueFd listener, std::string key, int launchers,
                   Clock::duration timeout, Handlers handlers)
    : loop_(loop),
      key_(std::move(key)),
      beat_(timeout / kBeatsUntilHubGivesUp),
      handlers_(std::move(handlers)),
      linked_(static_cast<std::size_t>(launchers)),
      arrived_(linked_.size()),
      timer_(loop, [this] { beat(); }) {
    arrived_[0] = true;
    listener_.emplace(loop, std::move(listener), [this](os::UniqueFd socket) { accept(std::move(socket)); });
    timer_.start(beat_);
}

void HubLinks::send(int launcher, std::string_view encoded) {
    if (Peer* const peer = linked_.at(static_cast<std::size_t>(launcher)))
        peer->link->channel().send_frame(encoded);
}

void HubLinks::stop_admitting() {
    listener_.reset();
    arrived_.assign(arrived_.size(), true);
}

void HubLinks::when_closed(Callback done) {
    when_closed_ = std::move(done);
    if (std::all_of(linked_.begin(), linked_.end(), [](const Peer* peer) { return peer == nullptr; })) {
        std::exchange(when_closed_, {})();
    }
}

void HubLinks::accept(os::UniqueFd socket) {
    // Strangers must not use up the descriptors; the oldest makes way, so they cannot hold the door shut
    // either.
    constexpr std::size_t kSpare = 128;
    peers_.remove_if([](Peer& peer) { return !peer.link->channel().open(); });
    if (peers_.size() >= linked_.size() + kSpare) {
        const auto stranger =
            std::find_if(peers_.begin(), peers_.end(), [](Peer& peer) { return !peer.link->admitted(); });
        if (stranger != peers_.end()) peers_.erase(stranger);
    }
    Peer& peer = peers_.emplace_back();
    peer.link.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, key_, [] {},
        [this, &peer](std::string_view frame) { receive(peer, frame); },
        [this, &peer](const std::string& why) { drop(peer, why); });
}

void HubLinks::receive(Peer& peer, std::string_view frame) {
    auto message = wire::decode<ToHub>(frame);
    const auto* const arrival = std::get_if<Arrival>(&message);
    if ((arrival != nullptr) != (peer.launcher < 0)) throw ProtocolError("a message came out of turn");
    if (arrival != nullptr) admit(peer, *arrival);
    handlers_.on_message(peer.launcher, std::move(message));
}

void HubLinks::admit(Peer& peer, const Arrival& arrival) {
    const auto index = static_cast<std::size_t>(arrival.launcher);
    if (index >= arrived_.size() || arrived_[index]) throw ProtocolError("no such launcher is awaited");
    peer.launcher = arrival.launcher;
    arrived_[index] = true;
    linked_[index] = &peer;

    std::string address = os::local_endpoint(peer.link->channel().fd()).host;
    if (address.starts_with("::ffff:")) address.erase(0, address.rfind(':') + 1);
    if (!os::is_loopback(address)) reached_address_ = address;
    if (std::find(arrived_.begin(), arrived_.end(), false) == arrived_.end()) listener_.reset();
}

void HubLinks::drop(Peer& peer, const std::string& why) {
    peer.link->channel().close();
    if (peer.launcher < 0) return;
    linked_[static_cast<std::size_t>(peer.launcher)] = nullptr;
    if (when_closed_) {
        when_closed(std::exchange(when_closed_, {}));
    } else {
        handlers_.on_lost(peer.launcher, why);
    }
}

void HubLinks::beat() {
    timer_.start(beat_);
    const std::string ping = wire::encode(ToAgent(Ping{}));
    for (Peer& peer : peers_) {
        if (!peer.link->channel().open()) continue;
        if (peer.link->count_beat() >= kBeatsUntilHubGivesUp) {
            drop(peer,
                 "silent for " + duration_text(std::chrono::round<Duration>(beat_ * kBeatsUntilHubGivesUp)));
        } else if (peer.launcher >= 0) {
            peer.link->channel().send_frame(ping);
        }
    }
}

}  // namespace rankrun::launcher
