// The rows of the option table for time-outs, recovery from failures, and bad nodes and GPUs.
// option_table.cpp explains how a row's texts are written.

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
          "The limit covers all attempts together. Time for which the job is suspended by SIGTSTP (Ctrl-Z) "
          "does not count",
          [](Options& to, const Given& given) { to.timeouts.job = given.duration(); }},
         {"--stall-timeout", "TIME",
          "Show the stacks and fail if no rank is active for this long (default: off)",
          "A rank [counts as active](hangs.md#ending-a-hang-unattended) when it writes output. Once ranks "
          "touch the file `$RANKRUN_HEARTBEAT`, only that counts",
          [](Options& to, const Given& given) { to.timeouts.stall = given.duration(); }},
         {"--stacks", "", "Show the ranks' stacks before --timeout ends the job", "",
          [](Options& to, const Given&) { to.timeouts.shows_stacks = true; }},
         {"--grace", "TIME", "How long ranks have between SIGTERM and SIGKILL (default: 5s)", "",
          [](Options& to, const Given& given) { to.timeouts.grace = given.duration(); }},
         {"--on-failure", "abort|restart|shrink|respawn|continue",
          "What to do when a rank fails (default: abort)",
          "`abort` ends the job. `restart` starts all ranks again. `shrink` goes on without the failed rank, "
          "and `respawn` replaces it; both need [ranks that use rankrun's library](recovery.md). `continue` "
          "tells the other ranks through PMIx, and needs an MPI program that uses ULFM",
          [](Options& to, const Given& given) {
              to.failure.action = static_cast<OnFailure>(given.choice());
          }},
         {"--max-failures", "N[/TIME]", "How many failures the job may recover from (default: 3)",
          "N alone counts over the whole job. `5/1h` allows five failures within any one hour", read_budget},
         {"--no-restart-on", "CODES",
          "Exit codes that end the job whatever --on-failure says, such as 2,64-78",
          "The other ranks get the `--grace` period to exit by themselves",
          [](Options& to, const Given& given) { read_codes(to.failure.final_codes, given); }},
         {"--requeue-on", "CODES", "Exit codes that end the job and then requeue the Slurm batch job",
          "The job ends as with `--no-restart-on`. [The requeued job](slurm.md#in-an-allocation) appends to "
          "the report and the output files, and does not get the nodes that were dropped",
          [](Options& to, const Given& given) { read_codes(to.failure.requeue_codes, given); }},
         {"--restart-delay", "TIME", "Wait this long before each restart", "",
          [](Options& to, const Given& given) { to.failure.restart_delay = given.duration(); }},
         {"--warm-restart", "", "Keep the next attempt's Python processes waiting, with their imports done",
          "It needs `--on-failure restart` or `respawn`. Each waiting process [holds the memory of its "
          "imports](recovery.md#warm-restarts)",
          [](Options& to, const Given&) { to.failure.restarts_warm = true; }},
         {"--min-ranks", "N", "Let the job go on with as few as N ranks (default: keep its size)",
          "There are [two exceptions to that default](recovery.md#keeping-the-size). Under `shrink` and "
          "`continue`, the job may go down to one rank. With `-N MIN:MAX`, it may go down to the ranks of "
          "its MIN smallest nodes",
          [](Options& to, const Given& given) { to.failure.min_ranks = given.count(1, kMaxRanks); }},
         {"--hang-timeout", "TIME", "Fail a rank whose library heartbeats stop for this long (default: off)",
          "Only ranks that use [rankrun's library](library.md) send these heartbeats. A rank that stays "
          "stopped by a signal for this long fails too",
          [](Options& to, const Given& given) { to.timeouts.hang = given.duration(); }},
         {"--save-signal", "SIG", "Before ending a failed job, send this signal to the surviving ranks",
          "They then have the `--grace` period to save their state. The ranks of a job that has timed out "
          "get the signal too. It is not sent before a restart that follows a failure",
          [](Options& to, const Given& given) {
              to.failure.save_signal = parse_signal(given.option, given.text);
          }}}};
}

OptionGroup bad_nodes_group() {
    return {
        "Bad nodes and GPUs",
        true,
        {{"--spare-nodes", "K", "Keep the last K nodes as spares, to replace nodes that are lost or dropped",
          "A spare runs no ranks until it is needed. It then [takes over the rank "
          "numbers](recovery.md#keeping-the-size) of the node that it replaces",
          [](Options& to, const Given& given) { to.node_rules.spares = given.count(0, kMaxLaunchers - 1); }},
         {"--drop-node-after", "K", "Stop using a node once K attempts have failed first on that node",
          "It needs `--on-failure restart`",
          [](Options& to, const Given& given) { to.node_rules.drop_after = given.count(1, 1000000); }},
         {"--node-check", "COMMAND",
          "Run a check on each node before each attempt, and drop the nodes that fail",
          "rankrun splits COMMAND into arguments as a shell would. The check must finish within "
          "`--startup-timeout`",
          [](Options& to, const Given& given) { to.node_rules.check = given.command(); }},
         {"--failover", "", "If node 0 is lost, let another launcher take over as the job's leader",
          "It needs `--on-failure restart`. The new leader must be elected by [a majority of the "
          "launchers](recovery.md#losing-node-0)",
          [](Options& to, const Given&) { to.node_rules.failover = true; }},
         {"--link-timeout", "TIME",
          "Give a node up after this much silence (default: 2m, or 30s with recovery)",
          "The shorter default applies under every `--on-failure` policy except `abort`. [Node 0's "
          "setting](recovery.md#silent-nodes) applies to the whole job",
          [](Options& to, const Given& given) {
              to.timeouts.link = parse_deadline(given.option, given.text);
          }},
         {"--gpu-health", "enforce|warn|off", "What to do about an unhealthy GPU (default: enforce)",
          "`enforce` gives it no new ranks, and kills its ranks if [the fault is "
          "fatal](placement.md#gpu-health). `warn` only reports the fault, and `off` does not check",
          [](Options& to, const Given& given) {
              to.placement.gpu_health = static_cast<GpuHealth>(given.choice());
          }}}};
}

}  // namespace

std::vector<OptionGroup> failure_groups() {
    return {failure_group(), bad_nodes_group()};
}

}  // namespace rankrun::launcher
