// Rendezvous through a backend of the bootstrap library, for launchers that already know their numbers. One
// allgather distributes node 0's contact info, and checks that all launchers have the same version and job
// name.
#include "start/rendezvous/rendezvous.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/messages.hpp"
#include "os/system_error.hpp"
#include "ranks/signals.hpp"
#include "wire/codec.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {
namespace {

// Every version of rankrun uses this same outer format, so that a version mismatch can be reported clearly.
struct Envelope {
    std::string version, host, content;
    void fields(auto& io) { io(version, host, content); }
};

struct Published {
    ContactInfo contact_info;
    std::string job_name;
    void fields(auto& io) { io(contact_info, job_name); }
};

// Whether the env backend stays on loopback, as it does without a token. The links may then stay there too.
bool meets_on_loopback(const bootstrap::Options& backend, const os::Environment& environment) {
    if (backend.backend != "env" || !environment.text("RANKRUN_TOKEN").empty()) return false;
    const std::string address = backend.address.empty() ? environment.text("RANKRUN_ADDR") : backend.address;
    if (address.empty()) return false;
    const auto hosts = os::resolve(os::Endpoint::parse(address).host);
    return std::ranges::all_of(hosts, [](const std::string& host) { return os::is_loopback(host); });
}

std::unique_ptr<bootstrap::Backend> connect_backend(const bootstrap::Options& backend) {
    try {
        return bootstrap::connect(backend);
    } catch (const os::SystemError& error) {
        if (backend.backend != "file" && backend.backend != "slurm") throw;
        throw Error(fmt::format(
            "the launchers cannot meet: {}; give -d with a folder that all nodes can write", error.what()));
    }
}

std::string choose_backend_name(const RendezvousOptions& options, const os::Environment& environment,
                                const std::string& fallback) {
    if (options.backend != "auto") return options.backend;
    if (!options.address.empty()) return "env";
    if (!options.folder.empty()) return "file";
    if (!fallback.empty()) return fallback;
    if (environment.has("RANKRUN_COORD_DIR")) return "file";
    if (environment.has("RANKRUN_ADDR")) return "env";
    throw Error(
        "the launchers need a place to meet; give -d with a folder that all nodes share, or --coord-addr");
}

// A participant that is no launcher has an empty share.
std::vector<bootstrap::Bytes> exchange_shares(const bootstrap::Options& backend, const std::string& share,
                                              std::unique_ptr<bootstrap::Backend>& exchange) {
    ::setenv("PMIX_MCA_gds", "hash", 0);  // Slurm's PMIx client starts 10 ms sooner with this
    raise_open_file_limit();              // the env backend holds a connection for each launcher
    exchange = connect_backend(backend);
    return exchange->allgather(std::as_bytes(std::span(share)));
}

void meet(const bootstrap::Options& backend, const ContactInfo& own, const os::Environment& environment,
          const std::function<void(const ContactInfo&)>& deliver) {
    const std::string name = given_job_name(environment);
    const std::string mine =
        wire::encode(Envelope{kLinkVersion, host_name(), wire::encode(Published{own, name})});
    std::unique_ptr<bootstrap::Backend> exchange;
    ContactInfo hub;
    int launcher = 0;
    for (const bootstrap::Bytes& bytes : exchange_shares(backend, mine, exchange)) {
        if (bytes.empty()) continue;
        const auto envelope =
            wire::decode<Envelope>({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
        if (envelope.version != kLinkVersion) {
            throw Error(
                fmt::format("launcher {} on {} is rankrun {}, and this one is {}; use one version everywhere",
                            launcher, envelope.host, envelope.version, kLinkVersion));
        }
        const auto published = wire::decode<Published>(envelope.content);
        if (published.job_name != name) {
            throw Error(fmt::format(
                "launcher {} on {} is of another job: its RANKRUN_JOB_ID is '{}', and this one's is '{}'. "
                "Give each job its own -d or --coord-addr",
                launcher, envelope.host, printable(published.job_name), printable(name)));
        }
        if (hub.key.empty()) hub = published.contact_info;
        ++launcher;
    }
    if (exchange->name() == "env") hub.key = derive_link_key(environment.text("RANKRUN_TOKEN"), hub.key);
    deliver(hub);
}

}  // namespace

std::function<bool()> rendezvous_interruption(const HubOptions& job, const Role& role, const char* advice) {
    // Under srun all launchers share one console, so only launcher 0 prints the notice.
    const bool speaks = !job.verbosity.quiet && (role.has_own_console || role.launcher == 0);
    auto notice = std::make_shared<std::string>(
        !speaks
            ? ""
            : fmt::format("launcher {} of {} is waiting for the others, for up to {} (--startup-timeout){}",
                          role.launcher, role.launchers, duration_text(job.timeouts.startup), advice));
    return [notice, due = Clock::now() + std::chrono::seconds(5)] {
        if (Clock::now() >= due) say(std::exchange(*notice, ""));
        return pending_stop_signal() != 0 || rendezvous_is_cancelled();
    };
}

bootstrap::Options backend_options(const HubOptions& job, const RendezvousOptions& options, const Role& role,
                                   const os::Environment& environment, const std::string& fallback) {
    bootstrap::Options backend;
    if (role.launchers > 1) backend.backend = choose_backend_name(options, environment, fallback);
    backend.identity = {role.launcher, role.launchers};

    backend.directory = options.folder;
    backend.address = options.address;
    backend.keep_files = options.keep_files;
    backend.timeout = job.timeouts.startup;
    backend.member = "launcher";
    backend.interrupted = rendezvous_interruption(job, role, "");
    return backend;
}

Rendezvous meet_through_backend(const bootstrap::Options& backend, const RendezvousOptions& options,
                                const Role& role, const os::Environment& environment, bool one_host) {
    Rendezvous others;
    if (role.launchers == 1) return others;
    if (role.launcher == 0)
        others.hub = listen_for_launchers(
            options, role,
            one_host || (options.interface.empty() && meets_on_loopback(backend, environment)));
    others.meet = [&](const ContactInfo& own, const auto& deliver) {
        meet(backend, own, environment, deliver);
    };
    return others;
}

void witness_meeting(const bootstrap::Options& backend) {
    std::unique_ptr<bootstrap::Backend> exchange;
    exchange_shares(backend, "", exchange);
}

std::string derive_link_key(std::string_view token, std::string_view exchanged) {
    return wire::derive(token, wire::Label::link_key, exchanged);
}

}  // namespace rankrun::launcher
