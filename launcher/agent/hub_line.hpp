// An agent's way to the hub: within the process on node 0, and over the link elsewhere.
#pragma once

#include "agent/hub_host.hpp"
#include "link/uplink.hpp"

namespace rankrun::launcher {

class HubLine {
public:
    /// Node 0 gets only orders.
    void open(EventLoop& loop, Setup& setup, Forwarder& output, Uplink::Handlers handlers);
    /// Stamps it with the generation of the last order.
    void send(Event event);
    void close();
    bool never_linked() const { return uplink_ && !uplink_->was_linked(); }
    /// Null except on node 0.
    HubHost* host() { return host_ ? &*host_ : nullptr; }

private:
    std::optional<HubHost> host_;
    std::optional<Uplink> uplink_;
    int generation_ = 0;
};

}  // namespace rankrun::launcher
