#include "link/contact_info.hpp"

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

HubListener listen_for_launchers(const RendezvousOptions& options, const Role& role, bool one_host) {
    ContactInfo contact_info{{.host = host_name(), .host_id = host_id()}, os::random_hex(64)};
    std::string bound;
    if (!options.interface.empty()) {
        bound = own_addresses(options.interface, role.scheduler.submit_address).front();
        contact_info.addresses = {bound};
    } else if (one_host) {
        bound = "127.0.0.1";
        contact_info.on_loopback = true;
    } else {
        contact_info.addresses = own_addresses("", role.scheduler.submit_address);
        contact_info.on_loopback = true;
    }
    os::UniqueFd listener = listen_in_range(bound, options.port_range);
    contact_info.port = os::local_endpoint(listener.get()).port;
    return {std::move(listener), std::move(contact_info)};
}

}  // namespace rankrun::launcher
