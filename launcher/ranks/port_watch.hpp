// Waits for a server to listen on a TCP port of this host. It reads the kernel's tables, since a connection
// would use up a server that takes only one.
#pragma once

#include <cstdint>

#include "ranks/rank_set.hpp"

namespace rankrun::launcher {

class PortWatch {
public:
    /// If `limit` passes first, that throws from the loop. It begins anew once paused `ranks` go on.
    PortWatch(EventLoop& loop, std::uint16_t port, Duration limit, const RankSet& ranks, Callback on_open);

    bool waits() const { return timer_.active(); }

private:
    void look();

    std::uint16_t port_;
    Duration limit_;
    Time deadline_;
    const RankSet& ranks_;
    Callback on_open_;
    Timer timer_;
};

}  // namespace rankrun::launcher
