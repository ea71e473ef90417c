// Waits for a server to listen on a TCP port of this host. It reads the kernel's tables, since a connection
// would use up a server that takes only one.
#pragma once

#include <cstdint>

#include "io/event_loop.hpp"

namespace rankrun::launcher {

class PortWatch {
public:
    /// If `limit` passes first, that throws from the loop.
    PortWatch(EventLoop& loop, std::uint16_t port, Duration limit, Callback on_open);

    bool waits() const { return timer_.active(); }

private:
    void look();

    std::uint16_t port_;
    Duration limit_;
    Time deadline_;
    Callback on_open_;
    Timer timer_;
};

}  // namespace rankrun::launcher
