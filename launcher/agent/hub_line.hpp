// An agent's way to the hub: within the process where that runs, and over the link elsewhere.
//
//     following a hub --it is lost, under --failover--> seeking --the first order of another--> following
//
// While it seeks, it links to one heir after another, or is the heir itself.
#pragma once

#include "agent/hub_host.hpp"
#include "link/succession.hpp"
#include "link/uplink.hpp"

namespace rankrun::launcher {

class HubLine {
public:
    struct Handlers {
        std::function<void(const Stamped<Order>&)> on_order;
        std::function<void(bool in_doubt)> on_doubt;
        /// If `may_seek`, call seek() once no rank is left here.
        std::function<void(const Uplink::Loss&, bool may_seek)> on_lost;
        std::function<Offer()> make_offer;
    };

    HubLine(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers)
        : loop_(loop), setup_(setup), output_(output), handlers_(std::move(handlers)) {}

    void open();
    void send_offer();
    /// Stamps it with the generation of the last order.
    void send(Event event);
    void seek();
    void close();
    bool seeks() const { return first_loss_.has_value(); }
    bool never_linked() const { return uplink_ && !uplink_->was_linked() && !seeks(); }
    /// Null unless the hub runs here.
    HubHost* host() { return host_ && host_->is_in_office() ? &*host_ : nullptr; }

private:
    void link_to(const Invitation& hub);
    void obey(const Stamped<Order>& order);
    void on_lost(const Uplink::Loss& loss);

    EventLoop& loop_;
    Setup& setup_;
    Forwarder& output_;
    Handlers handlers_;
    std::optional<HubHost> host_;
    std::optional<Uplink> uplink_;
    int generation_ = 0;
    bool closed_ = false;

    Succession succession_;
    HubListener own_;  // in case it becomes the hub
    const Heir* heir_ = nullptr;
    std::optional<Uplink::Loss> first_loss_;
    std::vector<RankEnded> untold_;  // for the next hub's report
};

}  // namespace rankrun::launcher
