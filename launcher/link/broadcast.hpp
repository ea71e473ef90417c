// An agent's end of parcels (see link/broadcast.hpp): it fetches them, and passes them on.
//
//     fetching --its source refuses, closes or is silent for a while--> claimed from the hub
//     either of these --it comes--> in stock --its takers have it, or cannot want it any more--> gone
//
// A taker sends a Fetch, and gets the order as the hub encoded it. Until then it gets an empty message each
// tick, so that only the takers of a launcher that has failed turn to the hub, and not all below them.
#pragma once

#include <map>
#include <set>

#include "job/options.hpp"
#include "link/dialer.hpp"
#include "link/keyed_channel.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

// The hub's end of parcels: long orders for many launchers, which pass them on to each other.
//
// Each launcher gets a Broadcast on its link, in the order's place. The hub gives the order itself to two,
// and names for every other the launcher to fetch it from, in a binary tree. Whoever cannot get it there
// sends the hub a Fetch, so no launcher depends on another. The hub keeps it until each has sent a Ack, or
// its connection has ended. link/broadcast.hpp is the other end.

class BroadcastTree {
public:
    /// Up to so many get everything from the hub.
    static constexpr int kFewLaunchers = 8;
    struct Recipient {
        std::int64_t connection = 0;
        KeyedChannel* link = nullptr;
        const CacheAddress* cache = nullptr;
    };

    /// As a parcel, if that is worth it.
    void send(std::vector<Recipient> recipients, const SharedBytes& order);
    void answer(const Fetch& request, KeyedChannel& link) const;
    void note_ack(std::int64_t connection, std::uint64_t id);
    void note_loss(std::int64_t connection);
    /// Launchers ignore a parcel whose id is not above the last, which may have been another leader's.
    void begin_term(int term) { last_id_ = static_cast<std::uint64_t>(term) << 40; }

private:
    struct Kept {
        SharedBytes order;
        std::set<std::int64_t> owed;
    };
    std::map<std::uint64_t, Kept> kept_;
    std::uint64_t last_id_ = 0;
};

class RelayCache {
public:
    struct Handlers {
        /// It must call stock().
        std::function<void(std::uint64_t id, std::string_view order)> on_fetched;
        std::function<void(const Fetch&)> to_hub;
    };

    /// `limit` is Timeouts::connect_limit(). A source gets a fifth of it.
    RelayCache(EventLoop& loop, std::string key, Duration limit, Handlers handlers);

    /// Listens for takers at one of this host's addresses. If it cannot, the address is empty and the error
    /// is thrown from the loop, by when the link is open and can carry it to the hub.
    CacheAddress open(const std::string& host, const PortRange& range);
    /// False if it has heard of that parcel before.
    bool expect(const Broadcast& broadcast);
    void stock(std::uint64_t id, std::string_view order);
    /// The link on which that parcel was announced has ended.
    void forget(std::uint64_t id);
    void close();

private:
    struct Item {
        Broadcast broadcast;
        std::optional<Dialer> fetch;
        KeyedChannel* source = nullptr;  // once it has shown the key
        SharedBytes order;
        bool fetching = false, arrived = false;
        int ticks = 0;
    };
    struct Child {
        std::optional<KeyedChannel> channel;
        Listener::Ticket ticket;
        std::optional<std::uint64_t> awaits;
        int ticks = 0;
    };
    void fetch(Item& item);
    void turn_to_hub(Item& item);
    void accept(os::UniqueFd socket);
    void serve(Child& child);
    void tick();
    void sweep();

    EventLoop& loop_;
    std::string key_;
    Clock::duration tick_;
    Handlers handlers_;
    Timer timer_{loop_, [this] { tick(); }};
    std::optional<Listener> listener_;
    std::map<std::uint64_t, Item> items_;
    std::list<Child> children_;
    std::uint64_t latest_ = 0;
    CacheAddress unreachable_;  // so that a firewall delays only the first parcel
};

}  // namespace rankrun::launcher
