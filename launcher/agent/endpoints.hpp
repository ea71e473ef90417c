// Makes what each attempt's ranks need to find each other: a namespace, ports, a token and folders.
#pragma once

#include "agent/setup.hpp"
#include "io/event_loop.hpp"
#include "link/ports.hpp"

namespace rankrun::launcher {

class EndpointMaker {
public:
    EndpointMaker(EventLoop& loop, Setup& setup) : loop_(loop), setup_(setup) {}

    /// `host` is where the other launchers reach this one. Calls `then`, perhaps at once, or throws, perhaps
    /// from the loop.
    void make(int attempt, bool several_hosts, const std::string& host,
              std::function<void(const Endpoints&)> then);

private:
    EventLoop& loop_;
    Setup& setup_;
    std::vector<ReservedPort> ports_;
    std::vector<std::string> folders_;  // the latest attempt's
};

}  // namespace rankrun::launcher
