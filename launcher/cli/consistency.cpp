#include "cli/consistency.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <rankrun/placement/plan.hpp>

#include "os/sockets.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

void check_consistency(const Options& options) {
    const auto refuse = [](bool wrong, const std::string& message) {
        if (wrong) throw Error(message);
    };
    if (options.gpus) placement::check_gpu_list(*options.gpus);
    if (!options.coord_address.empty()) os::Endpoint::parse(options.coord_address);

    refuse(options.command.empty() && options.listed.empty() && !options.dry_run,
           "no program was given; usage: rankrun [options] PROGRAM [ARGS...]");
    refuse(options.total && (options.ranks || options.rank_per_gpu),
           "-n counts ranks per launcher, and --total those of the whole job; give one of them");
    refuse(options.node_rank && !options.hosts.empty(),
           "--node-rank is for launchers that you start yourself, and so not for a list of hosts");
    refuse(options.node_rank && !options.nodes, "--node-rank needs -N, the number of launchers");
    refuse(options.node_rank && options.node_rank >= options.nodes,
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
    refuse(options.debug_rank && options.stdin_rank != 0 && options.stdin_rank != options.debug_rank,
           "--debug gives stdin to gdb, so --stdin cannot give it to another");
}

void settle_implied(Options& options) {
    const auto mention = [&options](bool so, const char* text) {
        so ? void(options.notices.emplace_back(text)) : void();
    };
    mention(
        options.stacks_at_timeout && options.timeout.count() == 0,
        "stacks are shown at the --timeout, and there is none; rankrun-info stacks shows them at any time");
    if (!options.debug_rank) return;
    mention(options.hang_timeout.count() > 0 || options.stall_timeout.count() > 0,
            "--hang-timeout and --stall-timeout are off under --debug");
    options.hang_timeout = options.stall_timeout = {};
    options.stdin_rank = options.debug_rank;
}

}  // namespace rankrun::launcher
