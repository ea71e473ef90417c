#include "agent/endpoints.hpp"

#include <fmt/core.h>

#include "os/random.hpp"

namespace rankrun::launcher {

void EndpointMaker::make(int attempt, bool several_hosts, const std::string& host,
                         std::function<void(const Endpoints&)> then) {
    // PMIx trusts the user id that a client claims, so the random namespace serves as the password.
    Endpoints made{.pmix_namespace = "rankrun-" + os::random_hex(24), .master_host = host};
    const std::string backend = setup_.users.front().text("RANKRUN_BACKEND");
    std::vector<ReservedPort> ports;
    const auto reserve = [&](ReservedPort::Server server) {
        return ports.emplace_back(setup_.spec.rendezvous.port_range, server).number();
    };
    // Reserve this port first, because it is the only one that must have no connections in TIME_WAIT.
    if (setup_.spec.program.expands_paths || !setup_.spec.program.wrap.empty())
        made.free_port = reserve(ReservedPort::Server::unknown);
    made.master_port = reserve(ReservedPort::Server::reuses_address);
    if (backend == "env") {
        made.store_port = reserve(ReservedPort::Server::reuses_address);
        made.store_token = os::random_hex(64);
    }
    ports_ = std::move(ports);  // release the old ports last, so that the new ones differ from them

    const auto folder = [&](const char* name) {
        return fmt::format("{}/{}-{}", setup_.folders.coordination_folder(several_hosts), name, attempt);
    };
    if (!several_hosts || !setup_.spec.rendezvous.folder.empty()) made.rrun_dir = folder("rrun");
    if (backend == "file") made.ranks_dir = folder("ranks");
    auto stale = std::exchange(folders_, {made.rrun_dir, made.ranks_dir});
    if (setup_.spec.rendezvous.keep_files) stale.clear();
    const auto make_both = [made, stale] {
        for (const std::string& path : stale) remove_folder(path);
        for (const std::string& path : {made.rrun_dir, made.ranks_dir}) {
            if (!path.empty()) make_folders(path, 0700);
        }
    };
    if (!setup_.folders.shares()) {
        make_both();
        return then(made);
    }
    loop_.in_background(make_both, [made, then = std::move(then)](bool succeeded) {
        if (succeeded) then(made);
    });
}

}  // namespace rankrun::launcher
