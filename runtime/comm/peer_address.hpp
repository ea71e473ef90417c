// The information that each rank publishes to all others: its UCX address, and where it runs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "beacon.hpp"

namespace rankrun::comm {

struct PeerAddress {
    std::string host;
    std::string boot_id;     ///< tells apart hosts that have the same name
    int node_rank = 0;       ///< the node rank of its launcher
    int ring_position = -1;  ///< its position in the best GPU ring of its launcher's ranks; -1 if unknown
    std::string cpus;        ///< its CPU affinity mask, one bit per CPU
    BeaconAddress beacon;
    std::string worker;  ///< the UCX address; empty if peers must fetch it (direct modex)

    void fields(auto& io) { io(host, boot_id, node_rank, ring_position, cpus, beacon, worker); }
    bool shares_host_with(const PeerAddress& other) const {
        return boot_id == other.boot_id && host == other.host;
    }
};

/// Returns this process's PeerAddress, encoded.
std::string write_address(const BeaconAddress& beacon, std::string worker);
/// Decodes a PeerAddress. Throws ProtocolError if it is malformed or from another version.
PeerAddress read_address(std::string_view bytes);

}  // namespace rankrun::comm
