#include "start/named_ports.hpp"

#include <fmt/core.h>

#include "os/sockets.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

// Empty if the launchers do not meet at an address.
std::string rendezvous_address(const JobSpec& spec, const Context& context,
                               const os::Environment& environment) {
    if (!spec.torch.endpoint.empty()) return spec.torch.endpoint;
    if (!spec.coord_address.empty()) return spec.coord_address;
    const bool has_folder = !spec.coord_dir.empty() || environment.has("RANKRUN_COORD_DIR");
    return context.backend == "env" || (spec.is_open() && !has_folder) ? environment.text("RANKRUN_ADDR")
                                                                       : "";
}

}  // namespace

void settle_named_ports(JobSpec& spec, const Context& context, const os::Environment& environment) {
    PortRange& range = spec.port_range;
    if (range.empty()) return;
    range.named.push_back(static_cast<std::uint16_t>(spec.torch.master_port));
    for (const App& app : spec.apps) {
        for (const Setting& setting : app.settings) {
            if (setting.name != "MASTER_PORT") continue;
            const auto port = os::parse_integer(setting.value.value_or(environment.text(setting.name)));
            range.named.push_back(static_cast<std::uint16_t>(port.value_or(0)));
        }
    }

    const std::string address = rendezvous_address(spec, context, environment);
    if (address.empty()) return;
    const os::Endpoint endpoint = os::Endpoint::parse(address);
    range.named.push_back(endpoint.port);
    if (range.contains(endpoint.port) || endpoint.host == "localhost" || os::is_loopback(endpoint.host))
        return;
    throw Error(fmt::format("the launchers are to meet at {}, which is outside {}; name a port in that range",
                            address, range.option()));
}

}  // namespace rankrun::launcher
