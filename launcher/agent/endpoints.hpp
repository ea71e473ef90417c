// Creates each attempt's endpoints, which its ranks need to find each other: a PMIx namespace, ports, a token
// and folders.
#pragma once

#include "agent/setup.hpp"
#include "io/event_loop.hpp"
#include "link/ports.hpp"

namespace rankrun::launcher {

class EndpointMaker {
public:
    EndpointMaker(EventLoop& loop, Setup& setup) : loop_(loop), setup_(setup) {}

    /// `host` is the address at which the other launchers reach this one. On success this calls `then`,
    /// either at once or later from the loop. An error is likewise thrown either at once or from the loop.
    void make(int attempt, bool several_hosts, const std::string& host,
              std::function<void(const Endpoints&)> then);

private:
    EventLoop& loop_;
    Setup& setup_;
    std::vector<ReservedPort> ports_;
    std::vector<std::string> folders_;  // the folders of the latest attempt
};

}  // namespace rankrun::launcher
