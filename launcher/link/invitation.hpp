// What a launcher must know of node 0 to open its link.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/spec.hpp"
#include "os/environment.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

struct Invitation {
    std::string host, host_id;
    std::vector<std::string> addresses;  ///< best first
    bool on_loopback = false;            ///< it listens there as well
    std::uint16_t port = 0;
    std::string key;
    bool is_prompt = false;  ///< whoever cannot even connect within the link's time-out need wait no longer
    int launcher = 0;        ///< another is an heir
    void fields(auto& io) { io(host, host_id, addresses, on_loopback, port, key, is_prompt, launcher); }

    /// Where to try, best first.
    std::vector<os::Endpoint> ways() const;
};

/// Node 0's listening socket, and the invitation to it.
struct HubListener {
    os::UniqueFd socket;
    Invitation invitation;
};

HubListener listen_for_launchers(const JobSpec& spec, const os::Environment& environment, bool one_host);

}  // namespace rankrun::launcher
