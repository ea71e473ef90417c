// An agent's end of parcels (see link/dispatch.hpp): it fetches them, and passes them on.
//
//     fetching --its source refuses, closes or is silent for a while--> claimed from the hub
//     either of these --it comes--> in stock --its takers have it, or cannot want it any more--> gone
//
// A taker sends a Claim, and gets the order as the hub encoded it. Until then it gets an empty message each
// tick, so that only the takers of a launcher that has failed turn to the hub, and not all below them.
#pragma once

#include <map>

#include "job/port_range.hpp"
#include "link/dialer.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class Depot {
public:
    struct Handlers {
        /// It must call stock().
        std::function<void(std::uint64_t id, std::string_view order)> on_fetched;
        std::function<void(const Claim&)> to_hub;
    };

    /// `limit` is JobSpec::connect_limit(). A source gets a fifth of it.
    Depot(EventLoop& loop, std::string key, Duration limit, Handlers handlers);

    /// Listens for takers at one of this host's addresses. If it cannot, the address is empty and the error
    /// is thrown from the loop, by when the link is open and can carry it to the hub.
    DepotAddress open(const std::string& host, const PortRange& range);
    /// False if it has heard of that parcel before.
    bool expect(const Parcel& parcel);
    void stock(std::uint64_t id, std::string_view order);
    /// The link on which that parcel was announced has ended.
    void forget(std::uint64_t id);
    void close();

private:
    struct Item {
        Parcel parcel;
        std::optional<Dialer> fetch;
        KeyedChannel* source = nullptr;  // once it has shown the key
        SharedBytes order;
        bool fetching = false, arrived = false;
        int ticks = 0;
    };
    struct Taker {
        std::optional<KeyedChannel> channel;
        std::optional<std::uint64_t> awaits;
        int ticks = 0;
    };
    void fetch(Item& item);
    void turn_to_hub(Item& item);
    void accept(os::UniqueFd socket);
    void serve(Taker& taker);
    void tick();
    void sweep();

    EventLoop& loop_;
    std::string key_;
    Clock::duration tick_;
    Handlers handlers_;
    Timer timer_{loop_, [this] { tick(); }};
    std::optional<Listener> listener_;
    std::map<std::uint64_t, Item> items_;
    std::list<Taker> takers_;
    std::uint64_t latest_ = 0;
    DepotAddress unreachable_;  // so that a firewall delays only the first parcel
};

}  // namespace rankrun::launcher
