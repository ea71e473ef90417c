// This host, as other launchers know it. Only numeric addresses are published: a host's name may not resolve
// elsewhere, or may resolve to loopback.
#pragma once

#include <string>
#include <vector>

#include "job/layout.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

std::string host_name();
/// Equal for launchers on one host, and only for them, even if two hosts have one name.
std::string host_id();
/// The kernel's, which is new at each boot; "" if it cannot be read.
std::string boot_id();

/// An entry for each address of each interface that is up, IPv4 before IPv6.
std::vector<Interface> interface_addresses();

/// By its name, or by one of its addresses. No name is looked up.
bool is_this_host(const std::string& name);

/// The address that this host would send from to reach a numeric one; "" if there is no route. Nothing is
/// sent.
std::string address_toward(const std::string& peer);

/// The addresses of `interface`, or with none given of every interface that is up, without loopback.
/// The one that leads to the address `near` comes first, and IPv4 before IPv6.
std::vector<std::string> own_addresses(const std::string& interface, const std::string& near = "");

}  // namespace rankrun::launcher
