// What a launcher must know of node 0 to open its link.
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
    bool is_prompt = false;  ///< whoever cannot even reach its host in time need wait no longer
    void fields(auto& io) { io(static_cast<Contact&>(*this), key, is_prompt); }
};

/// Where to try, best first.
std::vector<os::Endpoint> ways_to(const Contact& contact);

/// Node 0's listening socket, and the invitation to it.
struct HubListener {
    os::UniqueFd socket;
    ContactInfo contact_info;
};

HubListener listen_for_launchers(const RendezvousOptions& options, const Role& role, bool one_host);

}  // namespace rankrun::launcher
