#include "link/addresses.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/utsname.h>
#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "supervision/limits.hpp"

namespace rankrun::launcher {
namespace {

// Empty for what a peer could not connect to.
std::string usable_address(const sockaddr* address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (address != nullptr && address->sa_family == AF_INET) {
        ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text.data(),
                    text.size());
    } else if (address != nullptr && address->sa_family == AF_INET6) {
        const in6_addr* const ipv6 = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
        if (!IN6_IS_ADDR_LINKLOCAL(ipv6)) ::inet_ntop(AF_INET6, ipv6, text.data(), text.size());
    }
    return text.data();
}

// Connecting a datagram socket only consults the routing table; nothing is sent.
std::string address_toward(const std::string& ipv4) {
    sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(9)};
    if (::inet_pton(AF_INET, ipv4.c_str(), &peer.sin_addr) != 1) return "";
    const os::UniqueFd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (::connect(probe.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0) return "";
    return os::local_endpoint(probe.get()).host;
}

}  // namespace

std::string host_name() {
    utsname names{};
    ::uname(&names);
    return names.nodename;
}

std::string host_id() {
    std::array<char, 37> boot{};
    const os::UniqueFd file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    if (::read(file.get(), boot.data(), boot.size() - 1) < 0) return host_name();
    return host_name() + ' ' + boot.data();
}

std::vector<std::string> own_addresses(const std::string& interface, const os::Environment& environment) {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) throw os::SystemError("cannot list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, &::freeifaddrs);

    std::vector<std::string> addresses;
    std::set<std::string> names;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::string address = usable_address(entry->ifa_addr);
        if (address.empty() || (entry->ifa_flags & IFF_UP) == 0) continue;
        names.insert(entry->ifa_name);
        if (interface.empty() ? !os::is_loopback(address) : interface == entry->ifa_name)
            addresses.push_back(address);
    }
    if (addresses.empty() && !interface.empty()) {
        std::string choices;
        for (const std::string& name : names) choices.append(choices.empty() ? "" : ", ").append(name);
        throw Error(fmt::format("{} has no interface '{}' that is up and has an address; choose from {}",
                                host_name(), interface, choices));
    }
    const std::string best = address_toward(environment.text("SLURM_LAUNCH_NODE_IPADDR"));
    const auto place = [&best](const std::string& address) {
        return std::pair(address != best, address.find(':') != std::string::npos);
    };
    std::stable_sort(addresses.begin(), addresses.end(),
                     [&place](const auto& a, const auto& b) { return place(a) < place(b); });
    return addresses;
}

ReservedPort::ReservedPort() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_in any{.sin_family = AF_INET};
    const int on = 1;
    // The option comes after bind(), which could otherwise pick a port that another job holds in this way.
    if (!socket_ || ::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0 ||
        ::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0) {
        throw resource_error("cannot find a free port");
    }
}

}  // namespace rankrun::launcher
