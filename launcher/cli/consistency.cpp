#include "cli/consistency.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <rankrun/placement/plan.hpp>

#include "job/placeholders.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void refuse(bool wrong, const std::string& message) {
    if (wrong) throw Error(message);
}

}  // namespace

void check_consistency(const Options& options) {
    if (options.gpus) placement::check_gpu_list(*options.gpus);
    if (!options.coord_address.empty()) os::Endpoint::parse(options.coord_address);

    refuse(options.command.empty() && options.listed.empty() && !options.dry_run,
           "no program was given; usage: rankrun [options] PROGRAM [ARGS...]");
    refuse(options.total && (options.ranks || options.rank_per_gpu),
           "-n counts ranks per launcher, and --total those of the whole job; give one of them");
    refuse(options.node_rank && !options.hosts.empty(),
           "--node-rank is for launchers that you start yourself, and so not for a list of hosts");
    refuse(options.node_rank && !options.nodes, "--node-rank needs -N, the number of launchers");
    refuse(options.node_rank && options.node_rank >= options.nodes && !options.is_open(),
           fmt::format("--node-rank counts from 0, so it must be below -N {}", options.nodes.value_or(0)));
    refuse(options.node_rank && options.nodes > 1 && options.backend != "auto" && options.backend != "file" &&
               options.backend != "env",
           fmt::format("launchers with --node-rank meet through -d or --coord-addr, not --backend {}",
                       options.backend));
    refuse(!options.coord_address.empty() && options.backend != "auto" && options.backend != "env",
           fmt::format("--coord-addr is for the env backend, not for {}", options.backend));
    refuse(options.json && !options.dry_run,
           "--json formats the plan, so it needs --dry-run; --report records a job");
    refuse(options.startup_timeout.count() == 0, "--startup-timeout must be more than 0");

    const auto& kinds = options.bind_to;
    const auto nones = std::count(kinds.begin(), kinds.end(), "none");
    refuse(nones > 0 && nones < std::ssize(kinds), "--bind-to none cannot go with another --bind-to");
    const int widths = options.binds_to("core") + options.binds_to("numa") + options.binds_to("socket");
    refuse(widths > 1, "--bind-to takes only one of core, numa and socket");
    const bool apps_count_cores = std::any_of(options.listed.begin(), options.listed.end(),
                                              [](const auto& app) { return app.rank_cores; });
    refuse(!options.cpu_lists.empty() &&
               (widths > 0 || nones > 0 || options.packed || options.cpus_per_rank || apps_count_cores),
           "--cpu-list says all about CPUs, so drop --cpus-per-rank, --map-by and --bind-to core, numa, "
           "socket or none");
    refuse(options.debug_rank && options.stdin_rank != 0 && options.stdin_rank != options.debug_rank,
           "--debug gives stdin to gdb, so --stdin cannot give it to another");
    refuse(options.wrap.empty() && !options.wrap_ranks.ranges.empty(),
           "--wrap-ranks needs --wrap, the words to put before the program");
    refuse(!options.pairs.wanted && (!options.pairs.metric.empty() || options.pairs.lower_is_better),
           "--metric and --lower-is-better need --each-pair");
    const NodeRules& nodes = options.node_rules;
    const bool restarts = options.failure.action == OnFailure::restart;
    refuse(nodes.failover && !restarts, "--failover needs --on-failure restart");
    refuse(nodes.drop_after > 0 && !restarts, "--drop-node-after needs --on-failure restart");
    refuse(
        nodes.spares > 0 && !restarts && options.failure.action != OnFailure::respawn && nodes.check.empty(),
        "--spare-nodes needs --on-failure restart or respawn, or a --node-check");
    refuse(options.is_open() && !options.hosts.empty(),
           "a range in -N is for launchers that you start; with a list of hosts, use --spare-nodes");
    refuse(options.pairs.wanted && options.debug_rank, "--debug needs one job, and --each-pair runs many");
}

void check_words(Options& options) {
    for (const std::string& word : options.wrap) check_placeholders("--wrap", word);
    bool names_port = std::any_of(options.wrap.begin(), options.wrap.end(),
                                  [](auto& word) { return has_placeholder(word, {"port"}); });
    for (const App& app : options.apps) {
        refuse(app.awaits_port && &app == &options.apps.front(),
               "the first app is the server, so it cannot --wait-for-port");
        refuse(app.awaits_port && !names_port,
               "--wait-for-port waits for a server on {port}; give the first app that placeholder, and "
               "rankrun --expand");
        std::vector<std::string> words = app.command;
        for (const Setting& setting : app.settings) words.push_back(setting.value.value_or(""));
        for (const std::string& word : words) {
            if (options.expands) check_placeholders("under --expand, the command", word);
            names_port |= options.expands && has_placeholder(word, {"port"});
            if (!options.expands && options.apps.size() > 1 && has_placeholder(word, {"host0"}))
                options.notices.emplace_back(
                    "{host0} stays as it is, since only --expand fills placeholders");
        }
    }
    if (!options.expands) return;
    check_placeholders("--output-dir", options.output_dir);
    check_placeholders("--report, which is one file for the job,", options.report, true);
}

void settle_implied(Options& options) {
    const auto mention = [&options](bool so, const char* text) {
        so ? void(options.notices.emplace_back(text)) : void();
    };
    mention(
        options.stacks_at_timeout && options.timeout.count() == 0,
        "stacks are shown at the --timeout, and there is none; rankrun-info stacks shows them at any time");
    mention(options.failure.restart_delay.count() > 0 && options.failure.action != OnFailure::restart,
            "--restart-delay has no effect without --on-failure restart");
    if (!options.debug_rank) return;
    mention(options.hang_timeout.count() > 0 || options.stall_timeout.count() > 0,
            "--hang-timeout and --stall-timeout are off under --debug");
    options.hang_timeout = options.stall_timeout = {};
    options.stdin_rank = options.debug_rank;
}

}  // namespace rankrun::launcher
