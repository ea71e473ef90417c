// The env backend: rank 0 serves a TCP store (store.hpp) at an address that every rank has been given.
//
// With a token, both ends of a connection prove that they hold it. Without a token, the store listens only on
// loopback, and each end asks the kernel whether the other end belongs to the same user.

#include <unistd.h>

#include <fmt/core.h>
#include <algorithm>

#include "backends/backends.hpp"
#include "backends/store_sockets.hpp"
#include "os/peer_user.hpp"
#include "wire/handshake.hpp"

namespace rankrun::bootstrap {
namespace {

// Returns the store's address in a torch job. The port is MASTER_PORT + 1, because torch's own store listens
// on MASTER_PORT.
os::Endpoint beside_torch(const os::Environment& environment) {
    const auto port = environment.number("MASTER_PORT");
    if (!port || *port < 1 || *port > 65534) {
        throw Error(fmt::format("MASTER_PORT='{}' is not a port from 1 to 65534; set it, or set RANKRUN_ADDR",
                                environment.text("MASTER_PORT")));
    }
    // torchrun sets MASTER_ADDR to the host's name even for a single-host job. Such a job uses loopback
    // instead, so it needs neither that name nor a token.
    const auto local_size = environment.number("LOCAL_WORLD_SIZE");
    const bool one_host = local_size && local_size == environment.number("WORLD_SIZE");
    return {one_host ? "127.0.0.1" : environment.text("MASTER_ADDR"), static_cast<std::uint16_t>(*port + 1)};
}

// Returns the numeric addresses at which rank 0 may listen. Without a token, only loopback addresses are
// allowed.
std::vector<std::string> store_hosts(const Choice& choice) {
    std::vector<std::string> hosts;
    try {
        hosts = os::resolve(choice.address.host);
    } catch (const Error& error) {
        throw Error(fmt::format("{}; give a numeric address, or a name that every host knows", error.what()));
    }
    if (choice.token.empty())
        std::erase_if(hosts, [](const std::string& host) { return !os::is_loopback(host); });
    if (hosts.empty()) {
        throw Error(
            fmt::format("{} is not a loopback address, so anyone on the network could join the job; set "
                        "RANKRUN_TOKEN to the same secret on every host",
                        choice.address.text()));
    }
    return hosts;
}

bool is_host_name(const std::string& host) {
    return host != "localhost" && host.find(':') == std::string::npos &&
           host.find_first_not_of("0123456789.") != std::string::npos;
}

}  // namespace

Choice offer_env(const Situation& situation) {
    const os::Environment& environment = situation.environment;
    const Options& options = situation.options;
    Choice choice{.backend = "env"};
    if (!options.address.empty()) {
        choice.reason = "an address was given";
        choice.address = os::Endpoint::parse(options.address);
    } else if (const std::string address = environment.text("RANKRUN_ADDR"); !address.empty()) {
        choice.reason = "RANKRUN_ADDR is set";
        choice.address = os::Endpoint::parse(address);
    } else if (!environment.text("MASTER_ADDR").empty() && environment.has("RANK")) {
        // In passthrough mode, rankrun itself sets these variables. The slurm backend is then the better
        // choice, because it needs no token.
        if (!situation.forced && environment.has("RANKRUN_LOCAL_RANK") &&
            !offer_slurm(situation).backend.empty()) {
            return decline("the tasks of the Slurm step are the job");
        }
        choice.reason = "MASTER_ADDR and RANK are set";
        choice.address = beside_torch(environment);
    } else {
        return decline("it has no address; set RANKRUN_ADDR to a HOST:PORT of rank 0");
    }
    choice.place = situation.required_place("env");
    choice.token = options.token.empty() ? environment.text("RANKRUN_TOKEN") : options.token;
    if (!choice.token.empty())
        wire::check_token_length(choice.token, options.token.empty() ? "RANKRUN_TOKEN" : "the token option");
    return choice;
}

std::unique_ptr<Transport> open_env(const Choice& choice, const Options& options) {
    const bool has_peers = choice.place && choice.place->identity.size > 1;
    if (has_peers && choice.token.empty() && os::may_be_unmapped(::geteuid())) {
        throw Error(
            "this process runs as nobody in a user namespace, where other users cannot be told from it; "
            "set RANKRUN_TOKEN to the same secret for all");
    }
    if (choice.place && choice.place->identity.rank != 0)
        return store::dial(store_hosts(choice), choice, options);

    // Listen on all addresses when given a host name. On the host itself, that name may resolve to loopback
    // or not at all, while the other hosts resolve it to the real address.
    const bool everywhere = !choice.token.empty() && is_host_name(choice.address.host);
    std::string host;
    if (!everywhere) {
        const auto hosts = store_hosts(choice);
        // Prefer IPv4: containers list ::1 for localhost even where IPv6 is disabled.
        const auto ipv4 = std::find_if(hosts.begin(), hosts.end(), [](const std::string& one) {
            return one.find(':') == std::string::npos;
        });
        host = ipv4 == hosts.end() ? hosts.front() : *ipv4;
    }
    try {
        return store::serve({host, choice.address.port}, choice, options);
    } catch (const Timeout& error) {
        if (everywhere || !is_host_name(choice.address.host)) throw;
        throw Timeout(
            fmt::format("{}. Without RANKRUN_TOKEN, only this host can, at {}", error.what(), host));
    }
}

}  // namespace rankrun::bootstrap
