// The TCP ports that a firewall leaves open between hosts: --port-range.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// Without the option it is empty, and the kernel picks the ports.
struct PortRange {
    std::uint16_t low = 0, high = 0;   ///< both belong to it
    std::vector<std::uint16_t> named;  ///< ports that the user chose for something, which are never picked

    bool empty() const { return low == 0; }
    unsigned size() const { return empty() ? 0 : high - low + 1U; }
    bool contains(std::uint16_t port) const { return port >= low && port <= high; }
    /// For messages.
    std::string option() const { return "--port-range " + std::to_string(low) + ':' + std::to_string(high); }
    void fields(auto& io) { io(low, high, named); }
};

}  // namespace rankrun::launcher
