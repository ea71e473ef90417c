#include "link/invitation.hpp"

#include "link/addresses.hpp"
#include "link/ports.hpp"
#include "os/random.hpp"

namespace rankrun::launcher {

std::vector<os::Endpoint> ways_to(const Contact& contact) {
    std::vector<os::Endpoint> all;
    if (contact.on_loopback && (contact.host_id == host_id() || contact.addresses.empty()))
        all.push_back({"127.0.0.1", contact.port});
    for (const std::string& address : contact.addresses) all.push_back({address, contact.port});
    return all;
}

HubListener listen_for_launchers(const JobSpec& spec, const os::Environment& environment, bool one_host) {
    Invitation invitation{{.host = host_name(), .host_id = host_id()}, os::random_hex(64)};
    std::string bound;
    if (!spec.interface.empty()) {
        bound = own_addresses(spec.interface, environment).front();
        invitation.addresses = {bound};
    } else if (one_host) {
        bound = "127.0.0.1";
        invitation.on_loopback = true;
    } else {
        invitation.addresses = own_addresses("", environment);
        invitation.on_loopback = true;
    }
    os::UniqueFd listener = listen_in_range(bound, spec.port_range);
    invitation.port = os::local_endpoint(listener.get()).port;
    return {std::move(listener), std::move(invitation)};
}

}  // namespace rankrun::launcher
