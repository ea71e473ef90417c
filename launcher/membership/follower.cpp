#include "membership/follower.hpp"

#include <fmt/core.h>

namespace rankrun::launcher {

std::string Follower::leader_name() const {
    return fmt::format("launcher {} on {}", leader_, route_.contact.host);
}

void Follower::on_welcome(const Welcome& welcome) {
    if (welcomed_) return;
    welcomed_ = true;
    self_.candidates = welcome.candidates;
    hear();
    take(welcome.pong);
    if (self_.rules.failover) ping();  // the leader needs this follower's promise for its own lease
    for (const SharedMessage& event : outbox_.kept()) self_.send(route_.connection, event);
}

void Follower::receive(const SharedMessage& message) {
    if (!welcomed_) return;
    hear();
    if (const auto* const pong = std::get_if<Pong>(message.get())) return take(*pong);
    ++received_;
    const bool is_state = std::holds_alternative<ReplicatedState>(*message);
    if (is_state) {
        self_.adopt(message);
    } else {
        orders_.push_back({message});
    }
    if (is_state || received_ - acknowledged_ >= Outbox::kWindow) ping();
}

void Follower::hear() {
    silent_ticks_ = 0;
    if (mentioned) self_.say(fmt::format("on {}: {} answers again", self_.host, leader_name()));
    mentioned = false;
}

void Follower::take(const Pong& pong) {
    outbox_.acknowledge(pong.received);
    const Time asked = time_of(pong.asked);
    if (pong.grants_lease) lease_until_ = std::max(lease_until_, asked + kTicksOfLease * self_.rules.tick());
    // Subtract the whole round trip, so that the leader's lease ends no later than this follower's, however
    // slow the round trip was.
    const Timestamp promised = pong.told - (self_.now - asked).count();
    promised_ = std::max(promised_.value_or(promised), promised);
}

void Follower::send(SharedMessage event) {
    if (welcomed_) self_.send(route_.connection, event);
    outbox_.add(std::move(event));
}

void Follower::tick() {
    ++silent_ticks_;
    ping();
}

void Follower::ping() {
    if (!welcomed_) return;
    acknowledged_ = received_;
    self_.send(route_.connection, share(Ping{timestamp_of(self_.now), promised_, received_}));
}

void Follower::release_orders() {
    if (orders_.empty()) return;
    // A Finish cannot be out of date, so it is executed even without a lease.
    const bool is_over = std::holds_alternative<Finish>(orders_.back().order().message);
    if (!has_lease()) {
        if (!is_over) return;
        orders_.erase(orders_.begin(), orders_.end() - 1);
    }
    for (Execute& order : orders_) self_.effects.emplace_back(std::move(order));
    orders_.clear();
}

}  // namespace rankrun::launcher
