// Tree broadcast: when the hub has a long order for many launchers, they pass it on to each other along a
// binary tree. BroadcastTree is the hub's side of this, and RelayCache is the receiving launcher's side.
#pragma once

#include <map>
#include <set>

#include "job/options.hpp"
#include "link/dialer.hpp"
#include "link/keyed_channel.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

// The hub's side of a broadcast.
//
// Each launcher gets a Broadcast message on its link, in place of the order. The hub sends the order itself
// to two launchers, and tells every other one which launcher to fetch it from. A launcher that cannot get the
// order there sends the hub a Fetch, so no launcher depends on another. The hub keeps the order until every
// recipient has sent an Ack or lost its connection.
class BroadcastTree {
public:
    /// With fewer recipients than this, the hub sends every order directly.
    static constexpr int kFewLaunchers = 8;
    struct Recipient {
        std::int64_t connection = 0;
        KeyedChannel* link = nullptr;
        const CacheAddress* cache = nullptr;
    };

    /// Sends the order through a tree if that is worth the cost, and otherwise directly to each recipient.
    void send(std::vector<Recipient> recipients, const SharedBytes& order);
    void answer(const Fetch& request, KeyedChannel& link) const;
    void note_ack(std::int64_t connection, std::uint64_t id);
    void note_loss(std::int64_t connection);
    /// Makes this term's broadcast ids higher than those of earlier terms. Launchers ignore a broadcast whose
    /// id is not above the last one that they saw, which may have come from another leader.
    void begin_term(int term) { last_id_ = static_cast<std::uint64_t>(term) << 40; }

private:
    struct Kept {
        SharedBytes order;
        std::set<std::int64_t> owed;
    };
    std::map<std::uint64_t, Kept> kept_;
    std::uint64_t last_id_ = 0;
};

// A launcher's side of a broadcast: it fetches the order from its source (its parent in the tree), and keeps
// it for its own children. Each broadcast goes through these states:
//
//     From              To                When
//     fetching          asking the hub    the source refuses, closes the connection or is silent for a while
//     fetching          cached            the order arrives
//     asking the hub    cached            the order arrives
//     cached            dropped           all children have the order, or can no longer want it
//
// A child sends a Fetch, and gets the order as the hub encoded it. While it waits, it gets an empty message
// on each tick. So when a launcher fails, only its own children turn to the hub, and not its whole subtree.
class RelayCache {
public:
    struct Handlers {
        /// Called with an order that was fetched from another launcher. The handler must call store().
        std::function<void(std::uint64_t id, std::string_view order)> on_fetched;
        std::function<void(const Fetch&)> to_hub;
    };

    /// `limit` is Timeouts::connect_limit(). A source may be silent for a fifth of that time.
    RelayCache(EventLoop& loop, std::string key, Duration limit, Handlers handlers);

    /// Listens for children at `host`, which is one of this host's addresses. If that fails, returns an empty
    /// address and throws the error later from the loop, when the link is open and can carry it to the hub.
    CacheAddress open(const std::string& host, const PortRange& range);
    /// Registers an announced broadcast, and starts to fetch its order unless that follows on the link.
    /// Returns false if the broadcast was announced before.
    bool expect(const Broadcast& broadcast);
    void store(std::uint64_t id, std::string_view order);
    /// Gives up on a broadcast, because the link on which it was announced has ended.
    void forget(std::uint64_t id);
    void close();

private:
    struct Item {
        Broadcast broadcast;
        std::optional<Dialer> fetch;
        KeyedChannel* source = nullptr;  // set once the source has authenticated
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
    /// The last source that did not answer. It is skipped, so a firewall delays only the first broadcast.
    CacheAddress unreachable_;
};

}  // namespace rankrun::launcher
