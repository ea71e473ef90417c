// The hub's end of parcels: long orders for many launchers, which pass them on to each other.
//
// Each launcher gets a Parcel on its link, in the order's place. The hub gives the order itself to two, and
// names for every other the launcher to fetch it from, in a binary tree. Whoever cannot get it there sends
// the hub a Claim, so no launcher depends on another. The hub keeps it until each has sent a Receipt, or its
// connection has ended. link/depot.hpp is the other end.
#pragma once

#include <map>
#include <set>

#include "link/keyed_channel.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class Dispatch {
public:
    /// Up to so many get everything from the hub.
    static constexpr int kFewLaunchers = 8;
    struct Recipient {
        std::int64_t connection = 0;
        KeyedChannel* link = nullptr;
        const DepotAddress* depot = nullptr;
    };

    /// As a parcel, if that is worth it.
    void send(std::vector<Recipient> recipients, const SharedBytes& order);
    void answer(const Claim& claim, KeyedChannel& link) const;
    void note_receipt(std::int64_t connection, std::uint64_t id);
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

}  // namespace rankrun::launcher
