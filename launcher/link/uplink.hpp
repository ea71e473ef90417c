// An agent's end of its link.
//
//     dialing --the hub shows the key--> linked <--the lease runs out, or is renewed--> in doubt
//     any of these --no way, a closed link, or silence--> lost
//
// While it is in doubt, orders wait: they may be from before the hub gave this launcher up. They also
// wait behind a parcel that is on its way.
#pragma once

#include <deque>

#include "job/role.hpp"
#include "link/depot.hpp"
#include "link/invitation.hpp"
#include "link/liveness.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class Uplink {
public:
    struct Loss {
        std::string why;       ///< "silent for 7 s"
        std::string text;      ///< all of it, for the user
        bool cut_off = false;  ///< the hub may be alive and going on without this launcher
    };
    struct Handlers {
        std::function<void(const Stamped<Order>&)> on_order;
        std::function<void(bool in_doubt)> on_doubt;
        std::function<void(const Loss&)> on_lost;  ///< called once
        std::function<void(int launcher)> on_number;
    };

    Uplink(EventLoop& loop, Invitation invitation, const Role& role, Clock::duration timeout,
           PortRange port_range, Handlers handlers);

    /// Queues until the link is open.
    void send(const ToHub& message);
    void close();
    bool was_linked() const { return lease_.has_value(); }

private:
    struct Place {
        std::optional<Stamped<Order>> order;
        std::uint64_t parcel = 0;
    };
    void begin();
    void receive(std::string_view frame, bool on_link);
    void unpack(std::uint64_t parcel, std::string_view bytes);
    void review();
    void tick();
    void probe();
    void give_up_dialing();
    void lose(const Loss& loss);
    Loss loss_of_hub(const std::string& why, bool cut_off) const;
    Ping ping_now() const { return {Clock::now().time_since_epoch().count(), told_}; }

    EventLoop& loop_;
    Invitation invitation_;
    int launcher_;
    bool passes_parcels_on_;
    PortRange port_range_;
    Clock::duration beat_;
    Handlers handlers_;
    Dialer link_;
    std::list<Dialer> probes_;
    std::optional<Lease> lease_;  // once the link is open
    std::vector<std::string> unsent_;
    Depot depot_;
    std::deque<Place> orders_;
    std::optional<std::uint64_t> following_;  // the parcel that is next on the link
    std::int64_t told_ = 0;
    int ticks_dialing_ = 0;
    bool in_doubt_ = false, closed_ = false;
    Timer timer_;
};

}  // namespace rankrun::launcher
