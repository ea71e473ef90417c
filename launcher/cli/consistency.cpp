#include "cli/consistency.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <rankrun/placement/plan.hpp>

#include "job/placeholders.hpp"
#include "job/wording.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void refuse(bool wrong, const std::string& message) {
    if (wrong) throw Error(message);
}

}  // namespace

void check_consistency(const Options& options) try {
    if (options.placement.gpus) placement::check_gpu_list(*options.placement.gpus);
    if (!options.rendezvous.address.empty()) os::Endpoint::parse(options.rendezvous.address);

    refuse(options.command.empty() && options.listed.empty() && !options.start.dry_run,
           "no program was given; usage: rankrun [options] PROGRAM [ARGS...]");
    refuse(options.layout.total && (options.layout.ranks || options.layout.rank_per_gpu),
           "-n counts ranks per launcher, and --total those of the whole job; give one of them");
    refuse(options.rendezvous.node_rank && !options.layout.hosts.empty(),
           "--node-rank is for launchers that you start yourself, and so not for a list of hosts");
    refuse(options.rendezvous.node_rank && !options.node_rules.most,
           "--node-rank needs -N, the number of launchers");
    refuse(options.rendezvous.node_rank && options.rendezvous.node_rank >= options.node_rules.most &&
               !options.is_open(),
           fmt::format("--node-rank counts from 0, so it must be below -N {}",
                       options.node_rules.most.value_or(0)));
    refuse(options.rendezvous.node_rank && options.node_rules.most > 1 &&
               options.rendezvous.backend != "auto" && options.rendezvous.backend != "file" &&
               options.rendezvous.backend != "env",
           fmt::format("launchers with --node-rank meet through -d or --coord-addr, not --backend {}",
                       options.rendezvous.backend));
    refuse(!options.rendezvous.address.empty() && options.rendezvous.backend != "auto" &&
               options.rendezvous.backend != "env",
           fmt::format("--coord-addr is for the env backend, not for {}", options.rendezvous.backend));
    refuse(options.start.json && !options.start.dry_run,
           "--json formats the plan, so it needs --dry-run; --report records a job");
    refuse(options.timeouts.startup.count() == 0, "--startup-timeout must be more than 0");

    const auto& kinds = options.placement.bind_to;
    const auto nones = std::ranges::count(kinds, "none");
    refuse(nones > 0 && nones < std::ssize(kinds), "--bind-to none cannot go with another --bind-to");
    const int widths = options.placement.binds_to("core") + options.placement.binds_to("numa") +
                       options.placement.binds_to("socket");
    refuse(widths > 1, "--bind-to takes only one of core, numa and socket");
    const bool apps_count_cores =
        std::ranges::any_of(options.listed, [](const App& app) { return app.rank_cores.has_value(); });
    refuse(!options.placement.cpu_lists.empty() && (widths > 0 || nones > 0 || options.placement.packed ||
                                                    options.placement.cpus_per_rank || apps_count_cores),
           "--cpu-list says all about CPUs, so drop --cpus-per-rank, --map-by and --bind-to core, numa, "
           "socket or none");
    refuse(options.program.debug_rank && options.program.stdin_rank != 0 &&
               options.program.stdin_rank != options.program.debug_rank,
           "--debug gives stdin to gdb, so --stdin cannot give it to another");
    refuse(options.program.wrap.empty() && !options.program.wrap_ranks.ranges.empty(),
           "--wrap-ranks needs --wrap, the command to put before the program");
    refuse(
        !options.compare.is_wanted() && (!options.compare.metric.empty() || options.compare.lower_is_better),
        "--metric and --lower-is-better need --each-pair or --each-node");
    const NodeRules& nodes = options.node_rules;
    const bool restarts = options.failure.action == OnFailure::restart;
    refuse(nodes.failover && !restarts, "--failover needs --on-failure restart");
    refuse(options.failure.restarts_warm && !restarts && options.failure.action != OnFailure::respawn,
           "--warm-restart needs --on-failure restart or respawn, or torchrun's --max-restarts");
    refuse(nodes.drop_after > 0 && !restarts, "--drop-node-after needs --on-failure restart");
    refuse(
        nodes.spares > 0 && !restarts && options.failure.action != OnFailure::respawn && nodes.check.empty(),
        "--spare-nodes needs --on-failure restart or respawn, or a --node-check");
    refuse(options.is_open() && !options.layout.hosts.empty(),
           "a range in -N is for launchers that you start; with a list of hosts, use --spare-nodes");
    refuse(options.compare.is_wanted() && options.program.debug_rank,
           fmt::format("--debug needs one job, and {} runs many", options.compare.option()));
} catch (const Error& error) {
    if (options.defaults.empty()) throw;
    throw Error(
        fmt::format("{} ({} adds {})", error.what(), kOptionsVariable, quoted(options.start.shown_defaults)));
}

void check_arguments(Options& options) {
    for (const std::string& word : options.program.wrap) check_placeholders("--wrap", word);
    bool names_port =
        std::ranges::any_of(options.program.wrap, [](auto& word) { return has_placeholder(word, {"port"}); });
    for (const App& app : options.apps) {
        refuse(app.awaits_port && &app == &options.apps.front(),
               "the first app is the server, so it cannot --wait-for-port");
        refuse(app.awaits_port && !names_port,
               "--wait-for-port waits for a server on {port}; give the first app that placeholder, and "
               "rankrun --expand");
        for (const std::string& word : app.texts()) {
            if (options.program.expands) check_placeholders("under --expand, the command", word);
            names_port |= options.program.expands && has_placeholder(word, {"port"});
            if (!options.program.expands && options.apps.size() > 1 && has_placeholder(word, {"host0"}))
                options.start.notices.emplace_back(
                    "{host0} stays as it is, since only --expand fills placeholders");
        }
    }
    if (!options.program.expands_paths) return;
    check_placeholders("--output-dir", options.output.folder);
    check_placeholders("--report, which is one file for the job,", options.report.path, true);
}

void apply_implied(Options& options) {
    const auto mention = [&options](bool so, const char* text) {
        if (so) options.start.notices.emplace_back(text);
    };
    mention(
        options.timeouts.shows_stacks && options.timeouts.job.count() == 0,
        "stacks are shown at the --timeout, and there is none; rankrun-info stacks shows them at any time");
    mention(options.failure.restart_delay.count() > 0 && options.failure.action != OnFailure::restart,
            "--restart-delay has no effect without --on-failure restart");
    if (!options.program.debug_rank) return;
    mention(options.timeouts.hang.count() > 0 || options.timeouts.stall.count() > 0,
            "--hang-timeout and --stall-timeout are off under --debug");
    options.timeouts.hang = options.timeouts.stall = {};
    options.program.stdin_rank = options.program.debug_rank;
}

}  // namespace rankrun::launcher
