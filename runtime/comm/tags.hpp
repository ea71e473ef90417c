// The layout of the 64-bit UCX tags, from the top bit down:
//
//     1 bit     always set; a program's own UCX code may use all tags where it is clear
//     1 bit     set for a collective, clear for a point-to-point message
//     8 bits    the epoch
//     22 bits   the source rank
//     32 bits   the program's tag, or the sequence number of the collective
//
// Each epoch has its own workers, so the epoch bits matter in one case only: a late TCP connection that
// reaches a newer worker which was given the same port.
#pragma once

#include <cstdint>

#include "rankrun/comm/request.hpp"

namespace rankrun::comm {

constexpr int kMaxRanks = 1 << 22;

enum class Traffic : std::uint64_t { message = 2, collective = 3 };

struct Match {
    std::uint64_t tag;
    std::uint64_t mask;
};

constexpr std::uint64_t kTagBits = 0xffffffff;
constexpr std::uint64_t kSourceBits = std::uint64_t{kMaxRanks - 1} << 32;

constexpr std::uint64_t make_tag(Traffic traffic, std::uint32_t epoch, int source, int tag) {
    return static_cast<std::uint64_t>(traffic) << 62 | std::uint64_t{epoch & 0xff} << 54 |
           (static_cast<std::uint64_t>(source) << 32 & kSourceBits) | static_cast<std::uint32_t>(tag);
}

/// The tag of the empty messages that Links::probe() sends. No collective's sequence number has bit 31 set.
constexpr std::uint64_t kProbeTag = make_tag(Traffic::collective, 0, 0, 0) | std::uint64_t{1} << 31;

constexpr Match make_match(Traffic traffic, std::uint32_t epoch, int source, int tag) {
    return {make_tag(traffic, epoch, source, tag),
            ~((source == kAnySource ? kSourceBits : 0) | (tag == kAnyTag ? kTagBits : 0))};
}

constexpr int source_of(std::uint64_t tag) {
    return static_cast<int>((tag & kSourceBits) >> 32);
}

constexpr int user_tag_of(std::uint64_t tag) {
    return static_cast<int>(tag & kTagBits);
}

}  // namespace rankrun::comm
