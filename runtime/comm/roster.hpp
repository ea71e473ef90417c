// The members of one epoch, and what is derived from their addresses, such as the ring order. Does no I/O.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "peer_address.hpp"

namespace rankrun::comm {

struct Member {
    int launch_rank = 0;
    std::uint32_t incarnation = 0;
    PeerAddress address;
};

struct Roster {
    /// `all` must be in rank order.
    Roster(std::uint32_t number, std::vector<Member> all, int own_launch_rank);

    int size() const { return static_cast<int>(members.size()); }
    /// Returns the rank that is `steps` positions after this one in the ring, or before it if `steps` is
    /// negative.
    int along_ring(int steps) const { return ring[((ring_index + steps) % size() + size()) % size()]; }
    /// Returns a peer's name for messages, such as "rank 3 on node2".
    std::string name(int peer) const;

    std::uint32_t epoch;
    std::vector<Member> members;
    std::vector<int> launch_ranks;
    int rank = 0;
    int nodes = 0;
    /// The ranks in ring order. The ring visits each host once, and among one launcher's ranks it follows the
    /// GPU ring of the placement.
    std::vector<int> ring;
    int ring_index = 0;
    /// True if this rank has at least as many CPUs as there are ranks that may run on them, itself included.
    bool has_own_core = false;
};

}  // namespace rankrun::comm
