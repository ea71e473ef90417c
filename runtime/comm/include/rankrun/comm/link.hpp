// What a rank knows of its connection to one peer.
#pragma once

#include <cstdint>
#include <string>

namespace rankrun {

enum class LinkState { unconnected, connected, failed, closed };

/// Messages of collectives are included. The counts last as long as the peer's process does.
struct LinkCounters {
    std::uint64_t messages_sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t bytes_put = 0;
    std::uint64_t bytes_got = 0;
};

struct LinkInfo {
    int launch_rank = 0;
    std::uint32_t incarnation = 0;  ///< how often that launch rank has been replaced
    std::string host;
    LinkState state = LinkState::unconnected;
    std::string transport;  ///< such as "sysv/memory"; empty unless connected
    LinkCounters counters;
};

}  // namespace rankrun
