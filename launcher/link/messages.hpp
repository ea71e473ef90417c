// What travels on a link, once both ends have shown the key.
//
//     agent -> hub    Arrival, and then events and pings
//     hub -> agent    orders and pings
//
// Long orders for many launchers come as parcels: see link/dispatch.hpp.
// A probe is a further connection, with one Probe up and one Ping down: see link/liveness.hpp.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

constexpr const char* kLinkService = "rankrun launcher";
constexpr const char* kLinkVersion = RANKRUN_VERSION " (link 8)";
constexpr std::size_t kLinkMessageLimit = std::size_t{2} << 30;

/// Where a launcher passes parcels on. The port is 0 if it does not.
struct DepotAddress {
    std::string host;
    std::uint16_t port = 0;
    bool operator==(const DepotAddress&) const = default;
    void fields(auto& io) { io(host, port); }
};

struct Arrival {
    int launcher = 0;
    std::string host;
    DepotAddress depot;
    void fields(auto& io) { io(launcher, host, depot); }
};

struct Ping {
    std::int64_t asked = 0;  ///< the agent's clock; the hub returns the latest that it has heard
    std::int64_t told = 0;   ///< the hub's clock; an agent returns the latest that it has heard
    void fields(auto& io) { io(asked, told); }
};

/// The number that the hub knows a launcher by, if it is not the one in its Arrival.
struct Numbered {
    int launcher = 0;
    void fields(auto& io) { io(launcher); }
};

struct Probe {
    int launcher = 0;
    Ping ping;
    void fields(auto& io) { io(launcher, ping); }
};

struct Parcel {
    std::uint64_t id = 0;
    DepotAddress source;
    int takers = 0;  ///< how many will fetch it from this launcher

    /// Whether its order is the next message on the link.
    bool follows() const { return source.port == 0; }
    void fields(auto& io) { io(id, source, takers); }
};

struct Claim {
    std::uint64_t id = 0;
    void fields(auto& io) { io(id); }
};

struct Receipt {
    std::uint64_t id = 0;
    void fields(auto& io) { io(id); }
};

using ToHub = std::variant<Arrival, Probe, Ping, Stamped<Event>, Claim, Receipt>;
using ToAgent = std::variant<Ping, Stamped<Order>, Numbered, Parcel>;

}  // namespace rankrun::launcher
