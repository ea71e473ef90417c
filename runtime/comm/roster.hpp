// The members of one epoch, and what follows from their cards. No I/O.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "peer_address.hpp"

namespace rankrun::comm {

struct Member {
    int launch_rank = 0;
    std::uint32_t incarnation = 0;
    PeerAddress card;
};

struct Roster {
    /// `all` is in the order of rank.
    Roster(std::uint32_t number, std::vector<Member> all, int own_launch_rank);

    int size() const { return static_cast<int>(members.size()); }
    /// The rank that is `steps` places on along the ring; back, if that is negative.
    int along_ring(int steps) const { return ring[((ring_index + steps) % size() + size()) % size()]; }
    /// "rank 3 on node2"
    std::string name(int peer) const;

    std::uint32_t epoch;
    std::vector<Member> members;
    std::vector<int> launch_ranks;
    int rank = 0;
    int nodes = 0;
    /// Enters each host once, and within a launcher follows the placement's GPU ring.
    std::vector<int> ring;
    int ring_index = 0;
    /// No more ranks can run on this rank's CPUs than there are of those.
    bool has_own_core = false;
};

}  // namespace rankrun::comm
