// Decides which of a host's network interfaces lead to the job's other hosts. Many hosts have an interface
// that does not, such as Docker's bridge. UCX and the MPIs try every interface that is up, and hang on such
// an interface.
#pragma once

#include <functional>

#include "job/layout.hpp"
#include "link/addresses.hpp"

namespace rankrun::launcher {

/// Returns the interfaces that are up and have an address, except loopback. Each is listed once, with its
/// first IPv4 address, or with its first IPv6 address if it has no other.
std::vector<Interface> own_interfaces();

struct UnusableInterface {
    Interface interface;
    std::string why;
};

struct Networks {
    std::vector<Interface> usable;  ///< the interface that leads to `reachable` comes first
    std::vector<UnusableInterface> unusable;
};

/// Returns the source address that this host would use to reach a numeric address, or "" if there is no
/// route.
using Router = std::function<std::string(const std::string&)>;

/// Sorts this host's interfaces into usable and unusable ones. `reachable` is an address that all hosts have
/// reached. If `peers` is empty, only bridges that are internal to this host are found unusable. If no
/// interface seems usable, all are reported as usable.
Networks judge_networks(const std::vector<Interface>& own, const PeerNetworks& peers,
                        const std::string& reachable, const Router& route = address_toward);

/// Returns text such as "docker0 (172.17.0.1), since another node has the same address".
std::string unusable_text(const UnusableInterface& unusable);

}  // namespace rankrun::launcher
