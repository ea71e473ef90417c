// The rows of the option table that say what a job survives.

#include <fmt/core.h>

#include "cli/option_table.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void read_budget(Options& to, const Given& given) {
    const std::size_t slash = given.text.find('/');
    to.failure.max_failures = parse_count(given.option, given.text.substr(0, slash), 0, 1000000);
    to.failure.window = {};
    if (slash == std::string::npos) return;
    to.failure.window = parse_duration(given.option + ", after the slash,", given.text.substr(slash + 1));
    if (to.failure.window.count() == 0)
        throw Error(given.option + " needs a time of more than 0 after the slash");
}

void read_codes(std::vector<int>& codes, const Given& given) {
    constexpr int kLastCode = 255;
    const Error wrong(fmt::format("{} takes exit codes from 1 to 255, such as 2,64-78, not '{}'",
                                  given.option, given.text));
    RankList list;
    try {
        list = RankList::parse(given.option, given.text);
    } catch (const Error&) {
        throw Error(wrong);
    }
    for (const auto& [first, last] : list.ranges) {
        if (first < 1 || last > kLastCode) throw Error(wrong);
        for (int code = first; code <= last; ++code) codes.push_back(code);
    }
}

OptionGroup failure_group() {
    return {
        "Failure",
        true,
        {{"--timeout", "TIME", "End the job after this long (default: never)",
          "Restarts count; time suspended by TSTP does not",
          [](Options& to, const Given& given) { to.timeouts.job = given.duration(); }},
         {"--stall-timeout", "TIME",
          "Show the stacks and fail if no rank shows life this long (default: off)",
          "[Life](hangs.md#ending-a-hang-unattended) is output, or a touch of `$RANKRUN_HEARTBEAT`",
          [](Options& to, const Given& given) { to.timeouts.stall = given.duration(); }},
         {"--stacks", "", "Show the stacks before --timeout ends the job", "",
          [](Options& to, const Given&) { to.timeouts.shows_stacks = true; }},
         {"--grace", "TIME", "Time from SIGTERM to SIGKILL (default: 5s)", "",
          [](Options& to, const Given& given) { to.timeouts.grace = given.duration(); }},
         {"--on-failure", "abort|restart|shrink|respawn|continue",
          "What a rank's failure leads to (default: abort)",
          "End the job, start all ranks again, go on without the failed rank, replace it, or tell the others "
          "through PMIx. "
          "`shrink` and `respawn` need [ranks that use the library](recovery.md), and `continue` a program "
          "that uses ULFM",
          [](Options& to, const Given& given) {
              to.failure.action = static_cast<OnFailure>(given.choice());
          }},
         {"--max-failures", "N[/TIME]", "Failures to tolerate, in all or within any such time (default: 3)",
          "", read_budget},
         {"--no-restart-on", "CODES", "Exit codes that end the job under any policy, such as 2,64-78",
          "The other ranks get the grace to end by themselves",
          [](Options& to, const Given& given) { read_codes(to.failure.final_codes, given); }},
         {"--requeue-on", "CODES", "The same, and then requeue the batch job",
          "[The report and the output files go on](slurm.md#in-an-allocation)",
          [](Options& to, const Given& given) { read_codes(to.failure.requeue_codes, given); }},
         {"--restart-delay", "TIME", "Wait this long before each restart", "",
          [](Options& to, const Given& given) { to.failure.restart_delay = given.duration(); }},
         {"--min-ranks", "N", "Go on with as few as N ranks (default: keep the job's size)",
          "`shrink` and `continue` go on down to 1 by default, and a range of nodes allows [the ranks of its "
          "fewest](recovery.md#keeping-the-size)",
          [](Options& to, const Given& given) { to.failure.min_ranks = given.count(1, kMaxRanks); }},
         {"--hang-timeout", "TIME", "A rank that uses the library fails if silent this long (default: off)",
          "", [](Options& to, const Given& given) { to.timeouts.hang = given.duration(); }},
         {"--save-signal", "SIG",
          "Send this to the survivors, and wait the grace, before ending a failed job",
          "A job that has timed out gets it too", [](Options& to, const Given& given) {
              to.failure.save_signal = parse_signal(given.option, given.text);
          }}}};
}

OptionGroup bad_nodes_group() {
    return {
        "Bad nodes and GPUs",
        true,
        {{"--spare-nodes", "K", "The last K nodes run no ranks until they replace a lost or dropped one",
          "They [take over its rank numbers](recovery.md#keeping-the-size)",
          [](Options& to, const Given& given) { to.node_rules.spares = given.count(0, kMaxLaunchers - 1); }},
         {"--drop-node-after", "K", "Drop a node on which K attempts have failed first", "",
          [](Options& to, const Given& given) { to.node_rules.drop_after = given.count(1, 1000000); }},
         {"--node-check", "COMMAND",
          "Run this on each node before each attempt, and drop those where it fails",
          "It is split into words, and has `--startup-timeout`",
          [](Options& to, const Given& given) { to.node_rules.check = given.command(); }},
         {"--failover", "", "With restart: if node 0 is lost, another launcher takes its place",
          "It needs [a majority](recovery.md#losing-node-0)",
          [](Options& to, const Given&) { to.node_rules.failover = true; }},
         {"--link-timeout", "TIME",
          "The silence after which a node is given up (default: 2m, or 30s with a recovery policy)",
          "It is [node 0's](recovery.md#silent-nodes) that counts",
          [](Options& to, const Given& given) {
              to.timeouts.link = parse_link_timeout(given.option, given.text);
          }},
         {"--gpu-health", "enforce|warn|off", "What follows from an unhealthy GPU (default: enforce)",
          "`warn` only [reports it](placement.md#gpu-health)", [](Options& to, const Given& given) {
              to.placement.gpu_health = static_cast<GpuHealth>(given.choice());
          }}}};
}

}  // namespace

std::vector<OptionGroup> failure_groups() {
    return {failure_group(), bad_nodes_group()};
}

}  // namespace rankrun::launcher
