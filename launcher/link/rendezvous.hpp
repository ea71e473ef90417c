// How launchers find the hub: one exchange through the bootstrap library. The front does it, because one
// process cannot be both Slurm's PMIx client and its own ranks' PMIx server.
#pragma once

#include <functional>
#include <rankrun/bootstrap.hpp>

#include "context/context.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// What a launcher learns of node 0.
struct Invitation {
    std::string host, host_id;
    std::vector<std::string> addresses;  ///< best first
    bool on_loopback = false;            ///< it listens there as well
    std::uint16_t port = 0;
    std::string key;
    void fields(auto& io) { io(host, host_id, addresses, on_loopback, port, key); }
};

/// Node 0's listening socket, and the invitation to it.
struct HubDoor {
    os::UniqueFd listener;
    Invitation invitation;
};

HubDoor open_hub_door(const Options& options, const Context& context, const os::Environment& environment);

/// The backend's settings for this launcher. A signal to stop interrupts its waits.
bootstrap::Options meeting_options(const Options& options, const Context& context);

/// Calls `deliver` with node 0's invitation as soon as it is known; leaving the backend can take longer.
void meet(const bootstrap::Options& backend, const Invitation& own, const os::Environment& environment,
          const std::function<void(const Invitation&)>& deliver);

}  // namespace rankrun::launcher
