#include "link/networks.hpp"

#include "catch.hpp"
#include "hub/layout.hpp"

namespace networks_test {

using namespace rankrun::launcher;
using Interfaces = std::vector<Interface>;

// `routes` leads from a peer's address to this host's own; all else leaves by 10.0.0.1.
std::vector<std::string> unusable(const Interfaces& own, const Interfaces& peer,
                                  const std::map<std::string, std::string>& routes = {}) {
    const PeerNetworks peers =
        compare_networks({{.host_id = "a", .interfaces = own}, {.host_id = "b", .interfaces = peer}});
    const Router route = [&routes](const std::string& to) {
        return routes.contains(to) ? routes.at(to) : "10.0.0.1";
    };
    std::vector<std::string> names;
    for (const UnusableInterface& each : judge_networks(own, peers, "10.0.0.1", route).unusable)
        names.push_back(each.interface.name);
    return names;
}

TEST_CASE("second networks and routed rails are kept, and only what leads nowhere is blamed") {
    const Interfaces own{{"eth0", "10.0.0.1", "10.0.0.0"},
                         {"ib0", "10.1.0.1", "10.1.0.0"},
                         {"rail0", "10.2.1.1", "10.2.1.0"},
                         {"usb0", "169.254.3.1", "169.254.3.0"},
                         {"storage", "10.9.0.1", "10.9.0.0"}};
    const Interfaces peer{{"eth0", "10.0.7.2", "10.0.7.0"},
                          {"ib0", "10.1.0.2", "10.1.0.0"},
                          {"rail0", "10.2.2.1", "10.2.2.0"},
                          own[3]};
    CHECK(unusable(own, peer, {{"10.2.2.1", "10.2.1.1"}}) == std::vector<std::string>{"usb0", "storage"});
}

TEST_CASE("a bridge that carries the link is kept, and hosts that share one network stack lose nothing") {
    const Interface bridge{"br0", "10.0.0.1", "10.0.0.0", true, true};
    CHECK(unusable({bridge}, {{"br0", "10.0.0.2", "10.0.0.0", true, true}}).empty());
    const Interfaces same{{"eth0", "10.0.0.1", "10.0.0.0"}, {"eth1", "10.1.0.1", "10.1.0.0"}};
    CHECK(unusable(same, same).empty());
}

}  // namespace networks_test
