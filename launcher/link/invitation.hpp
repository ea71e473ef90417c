// What a launcher must know of node 0 to open its link.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/spec.hpp"
#include "membership/replicated_state.hpp"
#include "os/environment.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

struct Invitation : Contact {
    std::string key;
    bool is_prompt = false;  ///< whoever cannot even reach its host in time need wait no longer
    void fields(auto& io) { io(static_cast<Contact&>(*this), key, is_prompt); }
};

/// Where to try, best first.
std::vector<os::Endpoint> ways_to(const Contact& contact);

/// Node 0's listening socket, and the invitation to it.
struct HubListener {
    os::UniqueFd socket;
    Invitation invitation;
};

HubListener listen_for_launchers(const JobSpec& spec, const os::Environment& environment, bool one_host);

}  // namespace rankrun::launcher
