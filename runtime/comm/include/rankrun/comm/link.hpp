// The state and statistics of a link, which is a rank's connection to one peer.
#pragma once

#include <cstdint>
#include <string>

namespace rankrun {

enum class LinkState { unconnected, connected, failed, closed };

/// The traffic on one link, including that of collectives. The counters carry over a recovery, and restart
/// when the peer's process is replaced.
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
    std::uint32_t incarnation = 0;  ///< how many times that launch rank has been replaced
    std::string host;
    LinkState state = LinkState::unconnected;
    std::string transport;  ///< such as "sysv/memory"; empty unless connected
    LinkCounters counters;
};

}  // namespace rankrun
