// What a launcher must know about node 0 to open a link to it, and the socket on which node 0 listens.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/options.hpp"
#include "job/role.hpp"
#include "membership/replicated_state.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

struct ContactInfo : Contact {
    std::string key;
    /// If set, a launcher that cannot even reach node 0's host within the connect limit stops waiting.
    bool is_prompt = false;
    void fields(auto& io) { io(static_cast<Contact&>(*this), key, is_prompt); }
};

/// Returns the endpoints at which to try `contact`, best first.
std::vector<os::Endpoint> ways_to(const Contact& contact);

/// Node 0's listening socket, and the contact info that other launchers need to connect to it.
struct HubListener {
    os::UniqueFd socket;
    ContactInfo contact_info;
};

HubListener listen_for_launchers(const RendezvousOptions& options, const Role& role, bool one_host);

}  // namespace rankrun::launcher
