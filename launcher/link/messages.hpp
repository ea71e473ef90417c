// What travels on a link, once both ends have shown the key.
//
//     agent -> hub    Arrival, and then events and pings
//     hub -> agent    orders and pings
//
// A probe is a further connection, with one Probe up and one Ping down: see link/liveness.hpp.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

constexpr const char* kLinkService = "rankrun launcher";
constexpr const char* kLinkVersion = RANKRUN_VERSION " (link 6)";
constexpr std::size_t kLinkFrameLimit = std::size_t{512} << 20;

struct Arrival {
    int launcher = 0;
    std::string host;
    void fields(auto& io) { io(launcher, host); }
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

using ToHub = std::variant<Arrival, Probe, Ping, Stamped<Event>>;
using ToAgent = std::variant<Ping, Stamped<Order>, Numbered>;

}  // namespace rankrun::launcher
