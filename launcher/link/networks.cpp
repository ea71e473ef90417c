#include "link/networks.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <filesystem>
#include <set>

#include "os/files.hpp"

namespace rankrun::launcher {
namespace {

// Whether `name` is a bridge that is internal to this host: none of its ports is a hardware device, or built
// on one as a bond or a VLAN is.
bool is_inner_bridge(const std::string& name) {
    const std::string folder = "/sys/class/net/";
    std::error_code ignored;
    if (!std::filesystem::exists(folder + name + "/brif", ignored)) return false;
    for (const std::string& port : os::list_folder(folder + name + "/brif")) {
        for (const std::string& entry : os::list_folder(folder + port)) {
            if (entry == "device" || entry.starts_with("lower_")) return false;
        }
    }
    return true;
}

std::string why_dead(const Interface& own, const std::vector<Interface>& peer,
                     const std::set<std::string>& shared, const Router& route) {
    if (shared.contains(own.address)) return "another node has the same address";
    if (own.inner_bridge) return "it is a bridge that only this node is on";
    const auto reaches = [&](const Interface& other) {
        return !shared.contains(other.address) &&
               (other.network == own.network || route(other.address) == own.address);
    };
    return peer.empty() || std::ranges::any_of(peer, reaches) ? "" : "no route to the other nodes uses it";
}

}  // namespace

std::vector<Interface> own_interfaces() {
    std::vector<Interface> interfaces;
    for (Interface& each : interface_addresses()) {
        const auto same = [&each](const Interface& known) { return known.name == each.name; };
        if (os::is_loopback(each.address) || each.name == "lo" || std::ranges::any_of(interfaces, same))
            continue;
        each.inner_bridge = is_inner_bridge(each.name);
        interfaces.push_back(std::move(each));
    }
    return interfaces;
}

Networks judge_networks(const std::vector<Interface>& own, const PeerNetworks& peers,
                        const std::string& reachable, const Router& route) {
    const std::set<std::string> shared(peers.shared_addresses.begin(), peers.shared_addresses.end());
    std::vector<Interface> peer;
    for (const std::vector<Interface>& sample : peers.samples) {
        if (peer.empty() && sample != own) peer = sample;
    }
    const std::string proven = shared.contains(reachable) ? "" : route(reachable);

    Networks networks;
    for (const Interface& each : own) {
        if (each.address == proven) {
            networks.usable.insert(networks.usable.begin(), each);
            continue;
        }
        const std::string why = why_dead(each, peer, shared, route);
        if (why.empty()) {
            networks.usable.push_back(each);
        } else {
            networks.unusable.push_back({each, why});
        }
    }
    return networks.usable.empty() ? Networks{own} : networks;
}

std::string unusable_text(const UnusableInterface& unusable) {
    return fmt::format("{} ({}), since {}", unusable.interface.name, unusable.interface.address,
                       unusable.why);
}

}  // namespace rankrun::launcher
