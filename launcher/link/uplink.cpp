#include "link/uplink.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "link/addresses.hpp"
#include "os/system_error.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

Uplink::Uplink(EventLoop& loop, Invitation invitation, int launcher, Clock::duration timeout,
               Handlers handlers)
    : loop_(loop),
      invitation_(std::move(invitation)),
      beat_(timeout / kBeatsUntilHubGivesUp),
      handlers_(std::move(handlers)),
      stagger_(loop, [this] { try_next(); }),
      timer_(loop, [this] { beat(); }) {
    std::vector<std::string>& addresses = invitation_.addresses;
    if (invitation_.on_loopback && (invitation_.host_id == host_id() || addresses.empty())) {
        addresses.insert(addresses.begin(), "127.0.0.1");
    }
    send(Arrival{launcher, host_name()});
    stagger_.start({});
    timer_.start(beat_);
}

void Uplink::send(const ToHub& message) {
    if (link_ != nullptr) {
        link_->channel().send_frame(wire::encode(message));
    } else {
        queued_.push_back(wire::encode(message));
    }
}

void Uplink::close() {
    closed_ = true;
    stagger_.stop();
    timer_.stop();
    for (Attempt& attempt : attempts_) {
        attempt.connected.reset();
        if (attempt.link) attempt.link->channel().close();
    }
}

void Uplink::try_next() {
    constexpr auto kHeadStart = std::chrono::milliseconds(500);
    if (attempts_.size() == invitation_.addresses.size()) {
        if (std::all_of(attempts_.begin(), attempts_.end(),
                        [](const Attempt& tried) { return tried.failed; })) {
            give_up_connecting();
        }
        return;
    }
    const std::string address = invitation_.addresses[attempts_.size()];
    Attempt& attempt = attempts_.emplace_back();
    attempt.address = address;
    try {
        attempt.socket = os::begin_connect_tcp({address, invitation_.port});
    } catch (const os::SystemError& error) {
        return fail(attempt, std::generic_category().message(error.code()));
    }
    attempt.connected.emplace(loop_, attempt.socket.get(), Watch::For::writing,
                              [this, &attempt] { greet(attempt); });
    attempt.connected->start();
    stagger_.start(kHeadStart);
}

void Uplink::greet(Attempt& attempt) {
    attempt.connected.reset();
    if (const int code = os::connect_error(attempt.socket.get()); code != 0) {
        return fail(attempt, std::generic_category().message(code));
    }
    attempt.link.emplace(
        loop_, std::move(attempt.socket), wire::Handshake::Role::client, invitation_.key,
        [this, &attempt] { adopt(attempt); },
        [this](std::string_view frame) { handlers_.on_message(wire::decode<ToAgent>(frame)); },
        [this, &attempt](const std::string& why) { fail(attempt, why); });
}

void Uplink::adopt(Attempt& attempt) {
    stagger_.stop();
    attempts_.remove_if([&attempt](const Attempt& other) { return &other != &attempt; });
    link_ = &*attempt.link;
    for (const std::string& message : std::exchange(queued_, {})) link_->channel().send_frame(message);
}

void Uplink::fail(Attempt& attempt, const std::string& why) {
    if (link_ != nullptr)
        return lose(fmt::format("lost launcher 0 on {} ({})", invitation_.host, why), was_frozen());
    attempt.failed = true;
    failures_ += fmt::format("; {}: {}", attempt.address, why);
    stagger_.start({});
}

void Uplink::give_up_connecting() {
    std::string failures = failures_;
    for (const Attempt& attempt : attempts_) {
        if (!attempt.failed) failures += fmt::format("; {}: no answer", attempt.address);
    }
    lose(fmt::format("cannot reach launcher 0 on {} at port {}{}; name a network that the nodes share with "
                     "--interface",
                     invitation_.host, invitation_.port, failures),
         false);
}

void Uplink::lose(const std::string& why, bool cut_off) {
    if (closed_) return;
    close();
    handlers_.on_lost(why, cut_off);
}

// After a thaw, the timer and the closed link may be noticed in either order.
bool Uplink::was_frozen() const {
    return Clock::now() - last_beat_ >= beat_ * kBeatsUntilAgentGivesUp ||
           beats_since_thaw_ < kBeatsUntilHubGivesUp;
}

void Uplink::beat() {
    timer_.start(beat_);
    const auto now = Clock::now();
    const bool thawed = now - std::exchange(last_beat_, now) >= beat_ * kBeatsUntilAgentGivesUp;
    beats_since_thaw_ = thawed ? 0 : std::min(beats_since_thaw_ + 1, kBeatsUntilHubGivesUp);
    if (link_ == nullptr) {
        if (++beats_connecting_ >= kBeatsToArrive) give_up_connecting();
    } else if (link_->count_beat() >= kBeatsUntilAgentGivesUp) {
        const auto silence = std::chrono::round<Duration>(beat_ * kBeatsUntilAgentGivesUp);
        lose(fmt::format("lost launcher 0 on {} (silent for {})", invitation_.host, duration_text(silence)),
             true);
    } else {
        send(Ping{});
    }
}

}  // namespace rankrun::launcher
