#include "agent/hub_line.hpp"

namespace rankrun::launcher {

void HubLine::open() {
    const Invitation& hub = setup_.hub.invitation;
    if (setup_.role.launcher == 0) {
        host_.emplace(loop_, setup_, output_,
                      HubHost::Handlers{[this](const auto& order) { obey(order); }, handlers_.on_doubt});
        return;
    }
    link_to(hub);
    if (!setup_.spec.node_rules.failover || setup_.role.launcher == kNoLauncher) return;
    // From the loop, so that the hub hears of it if no port is left.
    loop_.post([this, &hub] {
        own_ = listen_for_launchers(setup_.spec, setup_.inherited, hub.addresses.empty());
        own_.invitation.key = hub.key;
        own_.invitation.launcher = setup_.role.launcher;
    });
}

void HubLine::link_to(const Invitation& hub) {
    uplink_.emplace(loop_, hub, setup_.role, setup_.link_timeout, setup_.spec.port_range,
                    Uplink::Handlers{.on_order = [this](const auto& order) { obey(order); },
                                     .on_doubt = handlers_.on_doubt,
                                     .on_lost = [this](const Uplink::Loss& loss) { on_lost(loss); },
                                     .on_number = [this](int launcher) { setup_.role.launcher = launcher; }});
}

void HubLine::obey(const Stamped<Order>& order) {
    generation_ = order.generation;
    if (const auto* const legacy = std::get_if<Legacy>(&order.message)) return succession_.learn(*legacy);
    if (!std::holds_alternative<Resigned>(order.message)) first_loss_.reset();
    untold_.clear();
    handlers_.on_order(order);
}

void HubLine::send_offer() {
    Offer offer = handlers_.make_offer();
    if (const Invitation& own = own_.invitation; own_.socket)
        offer.heir = Heir{own.launcher, own.host, own.host_id, own.addresses, own.on_loopback, own.port};
    if (succession_.legacy() != nullptr) offer.attempt = succession_.legacy()->attempt;
    send(std::move(offer));
}

void HubLine::send(Event event) {
    if (const auto* const ended = std::get_if<RankEnded>(&event); ended != nullptr && seeks() && !host_)
        untold_.push_back(*ended);
    Stamped<Event> stamped{generation_, std::move(event)};
    host_ ? host_->post(Hub::Received{setup_.role.launcher, std::move(stamped)})
          : uplink_->send(std::move(stamped));
}

void HubLine::on_lost(const Uplink::Loss& loss) {
    if (!first_loss_ && succession_.legacy() != nullptr) first_loss_ = loss;
    heir_ = succession_.next(uplink_->was_linked() && !loss.cut_off);
    if (heir_ != nullptr || !first_loss_) return handlers_.on_lost(loss, heir_ != nullptr);
    handlers_.on_lost({.text = first_loss_->text + ", and found no other to take over", .cut_off = true},
                      false);
}

// From the loop, since the old link may be in the midst of a call.
void HubLine::seek() {
    loop_.post([this] {
        if (closed_) return;
        generation_ = 0;
        const std::string key = setup_.hub.invitation.key;
        if (heir_->launcher == setup_.role.launcher) {
            setup_.hub = std::move(own_);
            host_.emplace(loop_, setup_, output_,
                          HubHost::Handlers{[this](const auto& order) { obey(order); }, handlers_.on_doubt},
                          HubHost::Inheritance{*succession_.legacy(), first_loss_->why});
        } else {
            link_to({heir_->host, heir_->host_id, heir_->addresses, heir_->on_loopback, heir_->port, key,
                     false, heir_->launcher});
        }
        for (RankEnded& ended : std::exchange(untold_, {})) send(std::move(ended));
        send_offer();
    });
}

void HubLine::close() {
    closed_ = true;
    if (uplink_) uplink_->close();
}

}  // namespace rankrun::launcher
