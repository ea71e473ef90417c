#include "agent/hub_line.hpp"

namespace rankrun::launcher {

void HubLine::open(EventLoop& loop, Setup& setup, Forwarder& output, Uplink::Handlers handlers) {
    handlers.on_order = [this, obey = std::move(handlers.on_order)](const Stamped<Order>& order) {
        generation_ = order.generation;
        obey(order);
    };
    if (setup.role.launcher == 0) {
        host_.emplace(loop, setup, output, std::move(handlers.on_order));
    } else {
        uplink_.emplace(loop, setup.hub.invitation, setup.role.launcher, setup.link_timeout,
                        std::move(handlers));
    }
}

void HubLine::send(Event event) {
    Stamped<Event> stamped{generation_, std::move(event)};
    host_ ? host_->post(Hub::Received{0, std::move(stamped)}) : uplink_->send(std::move(stamped));
}

void HubLine::close() {
    if (uplink_) uplink_->close();
}

}  // namespace rankrun::launcher
