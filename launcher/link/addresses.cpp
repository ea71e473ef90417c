#include "link/addresses.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/utsname.h>
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "os/system_error.hpp"

namespace rankrun::launcher {
namespace {

// Returns the address as text, or "" if a peer could not connect to it.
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

std::string network_of(const ifaddrs& entry) {
    sockaddr_storage network{};
    const std::size_t size =
        entry.ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::memcpy(&network, entry.ifa_addr, size);
    for (std::size_t at = sizeof(sa_family_t); entry.ifa_netmask != nullptr && at < size; ++at)
        reinterpret_cast<unsigned char*>(&network)[at] &=
            reinterpret_cast<const unsigned char*>(entry.ifa_netmask)[at];
    return usable_address(reinterpret_cast<const sockaddr*>(&network));
}

}  // namespace

// Connecting a datagram socket sends nothing; it only consults the routing table.
std::string address_toward(const std::string& peer) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
    addrinfo* found = nullptr;
    if (peer.empty() || ::getaddrinfo(peer.c_str(), "9", &hints, &found) != 0) return "";
    const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, &::freeaddrinfo);
    const os::UniqueFd probe(::socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (::connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0) return "";
    return os::local_endpoint(probe.get()).host;
}

std::string host_name() {
    utsname names{};
    ::uname(&names);
    return names.nodename;
}

std::string boot_id() {
    std::array<char, 37> boot{};
    const os::UniqueFd file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    return ::read(file.get(), boot.data(), boot.size() - 1) < 0 ? "" : boot.data();
}

std::string host_id() {
    const std::string boot = boot_id();
    return boot.empty() ? host_name() : host_name() + ' ' + boot;
}

std::vector<Interface> interface_addresses() {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) throw os::SystemError("cannot list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, &::freeifaddrs);

    std::vector<Interface> found;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::string address = usable_address(entry->ifa_addr);
        if (address.empty() || (entry->ifa_flags & IFF_UP) == 0) continue;
        found.push_back(
            {entry->ifa_name, address, network_of(*entry), (entry->ifa_flags & IFF_RUNNING) != 0});
    }
    std::stable_partition(found.begin(), found.end(),
                          [](const Interface& each) { return each.address.find(':') == std::string::npos; });
    return found;
}

bool is_this_host(const std::string& name) {
    if (name.find(':') == std::string::npos && name.find_first_not_of("0123456789.") != std::string::npos) {
        const std::string own = host_name();
        const std::string stem = own.substr(0, own.find('.'));
        return name == "localhost" || name == own || name == stem ||
               (name.starts_with(stem + '.') && leads_here(name));
    }
    const std::vector<Interface> interfaces = interface_addresses();
    return os::is_loopback(name) ||
           std::ranges::any_of(interfaces, [&](const Interface& each) { return each.address == name; });
}

std::vector<std::string> addresses_of(const std::string& name) {
    try {
        return os::resolve(name);
    } catch (const Error&) {
        return {};
    }
}

bool leads_here(const std::string& name) {
    return std::ranges::any_of(addresses_of(name), is_this_host);
}

std::vector<std::string> own_addresses(const std::string& interface, const std::string& near) {
    std::vector<std::string> addresses;
    std::set<std::string> names;
    for (const Interface& each : interface_addresses()) {
        names.insert(each.name);
        if (interface.empty() ? !os::is_loopback(each.address) : interface == each.name)
            addresses.push_back(each.address);
    }
    if (addresses.empty() && !interface.empty()) {
        std::string choices;
        for (const std::string& name : names) choices.append(choices.empty() ? "" : ", ").append(name);
        throw Error(fmt::format("{} has no interface '{}' that is up and has an address; choose from {}",
                                host_name(), interface, choices));
    }
    const std::string best = address_toward(near);
    std::stable_partition(addresses.begin(), addresses.end(),
                          [&best](const std::string& address) { return address == best; });
    return addresses;
}

}  // namespace rankrun::launcher
