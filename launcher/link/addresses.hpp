// This host's name, identity and network addresses, as other launchers see them. Launchers publish only
// numeric addresses, because a host's name may not resolve on other hosts, or may resolve to loopback.
#pragma once

#include <string>
#include <vector>

#include "job/layout.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

std::string host_name();
/// Returns an id that is the same for all launchers on a host, and differs between hosts even if they have
/// the same name.
std::string host_id();
/// Returns the kernel's boot id, which changes at each boot, or "" if it cannot be read.
std::string boot_id();

/// Returns an entry for each address of each interface that is up, IPv4 before IPv6.
std::vector<Interface> interface_addresses();

/// Whether `name` is this host's name or one of its addresses. No name lookup is done.
bool is_this_host(const std::string& name);
/// Returns the numeric addresses of a name, or none if it cannot be resolved at present.
std::vector<std::string> addresses_of(const std::string& name);
/// Returns whether a name resolves to an address of this host.
bool leads_here(const std::string& name);

/// Returns the source address that this host would use to reach the numeric address `peer`, or "" if there is
/// no route. No packet is sent.
std::string address_toward(const std::string& peer);

/// Returns the addresses of `interface`. If that is empty, returns those of every interface that is up,
/// except loopback. The address that leads to `near` comes first; otherwise IPv4 comes before IPv6.
std::vector<std::string> own_addresses(const std::string& interface, const std::string& near = "");

}  // namespace rankrun::launcher
