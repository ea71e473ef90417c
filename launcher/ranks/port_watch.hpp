// Waits for a server to listen on a TCP port of this host. It reads the kernel's socket tables instead of
// connecting, because a test connection would use up a server that accepts only one.
#pragma once

#include <cstdint>

#include "ranks/rank_set.hpp"

namespace rankrun::launcher {

class PortWatch {
public:
    /// Calls `on_open` once the port has a listener. If `limit` passes first, an error is thrown from the
    /// loop. The limit starts again when paused `ranks` resume.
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
