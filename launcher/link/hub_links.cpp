#include "link/hub_links.hpp"

#include <algorithm>
#include <numeric>

#include "job/wording.hpp"
#include "os/sockets.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// Empty for loopback.
std::string plain_address(std::string address) {
    if (address.starts_with("::ffff:")) address.erase(0, address.rfind(':') + 1);
    return os::is_loopback(address) ? "" : address;
}

}  // namespace

HubLinks::HubLinks(EventLoop& loop, os::UniqueFd listener, std::string key, Members members,
                   Clock::duration timeout, Handlers handlers)
    : loop_(loop),
      key_(std::move(key)),
      beat_(timeout / kBeatsUntilHubGivesUp),
      handlers_(std::move(handlers)),
      first_latecomer_(members.first_latecomer),
      linked_(static_cast<std::size_t>(members.launchers)),
      arrived_(linked_.size()),
      timer_(loop, [this] { beat(); }) {
    arrived_.at(static_cast<std::size_t>(members.own)) = true;
    listener_.emplace(loop, std::move(listener), [this](os::UniqueFd socket) { accept(std::move(socket)); });
    timer_.start(beat_);
}

void HubLinks::send(const std::vector<int>& launchers, const ToAgent& message) {
    std::vector<Dispatch::Recipient> recipients;
    for (const int launcher : launchers) {
        if (Peer* const peer = linked(launcher))
            recipients.push_back({launcher, &*peer->channel, &peer->depot});
    }
    dispatch_.send(std::move(recipients), std::make_shared<const std::string>(wire::encode(message)));
}

void HubLinks::send_to_all(const ToAgent& message) {
    std::vector<int> launchers(linked_.size());
    std::iota(launchers.begin(), launchers.end(), 0);
    send(launchers, message);
}

void HubLinks::stop_admitting() {
    first_latecomer_.reset();
    listener_.reset();
    arrived_.assign(arrived_.size(), true);
}

void HubLinks::when_closed(Callback done) {
    when_closed_ = std::move(done);
    if (linked_count_ == 0) std::exchange(when_closed_, {})();
}

void HubLinks::accept(os::UniqueFd socket) {
    // Strangers must not use up the descriptors. The oldest makes way, so that they cannot keep others out.
    constexpr std::size_t kSpare = 128;
    const auto is_full = [this] { return peers_.size() >= linked_.size() + kSpare; };
    if (is_full()) peers_.remove_if([](Peer& peer) { return !peer.channel->open(); });
    if (is_full()) {
        const auto stranger =
            std::find_if(peers_.begin(), peers_.end(), [](Peer& peer) { return !peer.channel->admitted(); });
        if (stranger != peers_.end()) peers_.erase(stranger);
    }
    Peer& peer = peers_.emplace_back();
    peer.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, key_, [] {},
        [this, &peer](std::string_view frame) { receive(peer, frame); },
        [this, &peer](const std::string& why) { drop(peer, why, true); });
}

void HubLinks::receive(Peer& peer, std::string_view frame) {
    auto message = wire::decode<ToHub>(frame);
    const bool opening = std::holds_alternative<Arrival>(message) || std::holds_alternative<Probe>(message);
    if (opening != (peer.launcher < 0)) throw ProtocolError("a message came out of turn");
    if (const auto* const arrival = std::get_if<Arrival>(&message)) return admit(peer, *arrival);
    if (const auto* const probe = std::get_if<Probe>(&message)) return answer(peer, *probe);
    if (const auto* const claim = std::get_if<Claim>(&message))
        return dispatch_.answer(*claim, *peer.channel);
    if (const auto* const receipt = std::get_if<Receipt>(&message))
        return dispatch_.note_receipt(peer.launcher, receipt->id);
    if (const auto* const ping = std::get_if<Ping>(&message)) {
        peer.latest = *ping;
        if (ping->told != 0) handlers_.on_echo(peer.launcher, Time(Clock::duration(ping->told)));
    } else {
        handlers_.on_event(peer.launcher, std::get<Stamped<Event>>(std::move(message)));
    }
}

void HubLinks::admit(Peer& peer, Arrival arrival) {
    constexpr std::size_t kMostEverJoined = 1 << 16;
    auto index = static_cast<std::size_t>(arrival.launcher);
    if (index >= arrived_.size() || arrived_[index]) {
        const bool late = first_latecomer_ && (arrival.launcher < 0 || arrival.launcher >= *first_latecomer_);
        if (!late || arrived_.size() >= kMostEverJoined) throw ProtocolError("no such launcher is awaited");
        index = arrived_.size();
        arrival.launcher = static_cast<int>(index);
        arrived_.push_back(false);
        linked_.push_back(nullptr);
        peer.channel->send_message(wire::encode(ToAgent(Numbered{arrival.launcher})));
    }
    peer.launcher = arrival.launcher;
    arrived_[index] = true;
    peer.depot = arrival.depot;
    linked_[index] = &peer;
    ++linked_count_;

    const std::string own = plain_address(os::local_endpoint(peer.channel->fd()).host);
    if (!own.empty()) reached_address_ = own;
    const std::string theirs = plain_address(os::peer_host(peer.channel->fd()));
    handlers_.on_echo(peer.launcher, peer.accepted);
    handlers_.on_arrival(arrival, theirs == own ? "" : theirs);
}

void HubLinks::answer(Peer& peer, const Probe& probe) {
    if (Peer* const asker = linked(probe.launcher)) {
        asker->silence.heard();
        if (probe.ping.told != 0) handlers_.on_echo(probe.launcher, Time(Clock::duration(probe.ping.told)));
        peer.channel->send_message(wire::encode(ToAgent(answer_to(probe.ping))));
    }
    peer.channel->close();
}

Ping HubLinks::answer_to(const Ping& ping) const {
    const std::int64_t now = Clock::now().time_since_epoch().count();
    return {handlers_.is_backed() ? ping.asked : 0, now};
}

void HubLinks::drop(Peer& peer, const std::string& why, bool closed) {
    peer.channel->close();
    if (peer.launcher < 0) return;
    linked_[static_cast<std::size_t>(peer.launcher)] = nullptr;
    --linked_count_;
    dispatch_.note_loss(peer.launcher);
    if (when_closed_) {
        when_closed(std::exchange(when_closed_, {}));
    } else {
        handlers_.on_lost(peer.launcher, why, closed);
    }
}

void HubLinks::beat() {
    timer_.start(beat_);
    for (Peer& peer : peers_) {
        if (!peer.channel->open()) continue;
        if (peer.channel->take_heard() && peer.launcher >= 0) peer.silence.heard();
        if (peer.silence.beat()) {
            drop(peer,
                 "silent for " + duration_text(std::chrono::round<Duration>(beat_ * kBeatsUntilHubGivesUp)),
                 false);
        } else if (peer.launcher >= 0) {
            peer.channel->send_message(wire::encode(ToAgent(answer_to(peer.latest))));
        }
    }
}

HubLinks::Peer* HubLinks::linked(int launcher) const {
    const auto index = static_cast<std::size_t>(launcher);
    return index < linked_.size() ? linked_[index] : nullptr;
}

}  // namespace rankrun::launcher
