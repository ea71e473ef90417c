// What each rank tells all others about itself.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "beacon.hpp"

namespace rankrun::comm {

struct PeerAddress {
    std::string host;
    std::string boot_id;     ///< host names alone need not differ
    int node_rank = 0;       ///< of its launcher
    int ring_position = -1;  ///< in the best GPU ring among its launcher's ranks, if known
    std::string cpus;        ///< its affinity, a bit for each CPU
    BeaconAddress beacon;
    std::string worker;  ///< the UCX address; empty if it is to be fetched

    void fields(auto& io) { io(host, boot_id, node_rank, ring_position, cpus, beacon, worker); }
    bool shares_host_with(const PeerAddress& other) const {
        return boot_id == other.boot_id && host == other.host;
    }
};

/// This process's card, encoded.
std::string write_address(const BeaconAddress& beacon, std::string worker);
/// Throws ProtocolError if `bytes` is not a card of this version.
PeerAddress read_address(std::string_view bytes);

}  // namespace rankrun::comm
