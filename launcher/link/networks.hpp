// Which of a host's network interfaces lead to the job's other hosts. Many have one that does not, such as
// Docker's bridge. UCX and the MPIs try every interface that is up, and hang on that one.
#pragma once

#include <functional>

#include "job/layout.hpp"
#include "link/addresses.hpp"

namespace rankrun::launcher {

/// Those that are up and have an address, without loopback. The address is the first, and IPv4 if there is
/// one.
std::vector<Interface> own_interfaces();

struct UnusableInterface {
    Interface interface;
    std::string why;
};

struct Networks {
    std::vector<Interface> usable;  ///< the one that leads to `reachable` first
    std::vector<UnusableInterface> unusable;
};

/// The address that this host would send from to reach a numeric one; "" if there is no route.
using Router = std::function<std::string(const std::string&)>;

/// `reachable` is an address that all hosts have reached. With no `peers`, only this host's own bridges are
/// told apart. If no interface seems usable, none is blamed.
Networks judge_networks(const std::vector<Interface>& own, const PeerNetworks& peers,
                        const std::string& reachable, const Router& route = address_toward);

/// "docker0 (172.17.0.1), since another node has the same address"
std::string unusable_text(const UnusableInterface& unusable);

}  // namespace rankrun::launcher
