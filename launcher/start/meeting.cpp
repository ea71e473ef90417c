#include "start/meeting.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/messages.hpp"
#include "os/system_error.hpp"
#include "ranks/signals.hpp"
#include "wire/codec.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {
namespace {

// This outer form is the same in every version, so that each can name another.
struct Card {
    std::string version, host, content;
    void fields(auto& io) { io(version, host, content); }
};

struct CardContent {
    Invitation invitation;
    std::string job_name;
    void fields(auto& io) { io(invitation, job_name); }
};

// With no token, the env backend stays on loopback, and so may the link.
bool meets_on_loopback(const JobSpec& spec, const Context& context, const os::Environment& environment) {
    if (context.backend != "env" || !environment.text("RANKRUN_TOKEN").empty()) return false;
    const std::string address =
        spec.coord_address.empty() ? environment.text("RANKRUN_ADDR") : spec.coord_address;
    if (address.empty()) return false;
    const auto hosts = os::resolve(os::Endpoint::parse(address).host);
    return std::all_of(hosts.begin(), hosts.end(),
                       [](const std::string& host) { return os::is_loopback(host); });
}

std::unique_ptr<bootstrap::Backend> join_meeting(const bootstrap::Options& backend) {
    try {
        return bootstrap::connect(backend);
    } catch (const os::SystemError& error) {
        if (backend.backend != "file" && backend.backend != "slurm") throw;
        throw Error(fmt::format(
            "the launchers cannot meet: {}; give -d with a folder that all nodes can write", error.what()));
    }
}

}  // namespace

bool meets_on_one_host(const JobSpec& spec, const Context& context, const os::Environment& environment) {
    return (context.mode == Mode::hybrid && environment.number("SLURM_STEP_NUM_NODES") == 1) ||
           (spec.interface.empty() && meets_on_loopback(spec, context, environment));
}

bootstrap::Options meeting_options(const JobSpec& spec, const Context& context) {
    bootstrap::Options backend;
    backend.backend = context.backend;
    backend.identity = {context.launcher, context.launchers};
    backend.job = context.job;
    backend.directory = context.folder;
    backend.address = spec.coord_address;
    backend.keep_files = spec.keep_files;
    backend.timeout = spec.startup_timeout;
    backend.member = "launcher";
    // Under srun all launchers write to one place, so one speaks for them.
    const bool speaks = !spec.quiet && (context.mode == Mode::joined || context.launcher == 0);
    auto notice = std::make_shared<std::string>(
        !speaks ? ""
                : fmt::format("launcher {} of {} is waiting for the others, for up to {} (--startup-timeout)",
                              context.launcher, context.launchers, duration_text(spec.startup_timeout)));
    backend.interrupted = [notice, due = Clock::now() + std::chrono::seconds(5)] {
        if (Clock::now() >= due) say(std::exchange(*notice, ""));
        return pending_stop_signal() != 0 || meeting_is_off();
    };
    return backend;
}

// Inside a rank, the variable names the outer job.
std::string given_job_name(const os::Environment& environment) {
    return environment.has("RANKRUN_RANK") ? "" : environment.text("RANKRUN_JOB_ID");
}

std::string derive_link_key(std::string_view token, std::string_view exchanged) {
    return wire::derive(token, wire::Label::link_key, exchanged);
}

void meet(const bootstrap::Options& backend, const Invitation& own, const os::Environment& environment,
          const std::function<void(const Invitation&)>& deliver) {
    const std::string name = given_job_name(environment);
    const std::string mine =
        wire::encode(Card{kLinkVersion, host_name(), wire::encode(CardContent{own, name})});
    const auto exchange = join_meeting(backend);
    std::vector<Card> cards;
    for (const bootstrap::Bytes& bytes : exchange->allgather(std::as_bytes(std::span(mine)))) {
        const Card& card = cards.emplace_back(
            wire::decode<Card>({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
        if (card.version != kLinkVersion) {
            throw Error(
                fmt::format("launcher {} on {} is rankrun {}, and this one is {}; use one version everywhere",
                            cards.size() - 1, card.host, card.version, kLinkVersion));
        }
        if (const std::string other = wire::decode<CardContent>(card.content).job_name; other != name) {
            throw Error(fmt::format(
                "launcher {} on {} is of another job: its RANKRUN_JOB_ID is '{}', and this one's is '{}'. "
                "Give each job its own -d or --coord-addr",
                cards.size() - 1, card.host, printable(other), printable(name)));
        }
    }
    auto invitation = wire::decode<CardContent>(cards.at(0).content).invitation;
    if (exchange->name() == "env")
        invitation.key = derive_link_key(environment.text("RANKRUN_TOKEN"), invitation.key);
    deliver(invitation);
}

}  // namespace rankrun::launcher
