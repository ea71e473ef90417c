#include "cli/option_table.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <rankrun/placement/error.hpp>
#include <rankrun/placement/id_set.hpp>
#include <sstream>
#include <utility>

#include "cli/app_file.hpp"
#include "cli/host_file.hpp"
#include "cli/text_file.hpp"
#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void read_ranks(Options& to, const Given& given) {
    to.layout.rank_per_gpu = given.text == "gpu";
    to.layout.ranks.reset();
    if (!to.layout.rank_per_gpu) to.layout.ranks = given.count(1, kMaxRanksPerLauncher);
}

void read_gpus_per_rank(Options& to, const Given& given) {
    to.placement.all_gpus_per_rank = given.text == "all";
    to.placement.gpus_per_rank.reset();
    if (!to.placement.all_gpus_per_rank)
        to.placement.gpus_per_rank =
            parse_count(given.option + ", if not all,", given.text, 1, kMaxGpusPerRank);
}

void read_app(Options& to, const Given& given) {
    try {
        to.listed.push_back(parse_app(given.text));
    } catch (const Error& error) {
        throw Error(fmt::format("--app-line '{}': {}", given.text, error.what()));
    }
}

void read_wrap(Options& to, const Given& given) {
    for (std::string& word : given.command()) to.program.wrap.push_back(std::move(word));
}

void append(std::vector<Host>& hosts, const std::vector<Host>& more) {
    hosts.insert(hosts.end(), more.begin(), more.end());
}

void read_binding(Options& to, const Given& given) {
    given.choice();
    to.placement.bind_to.push_back(given.text);
}

void read_cpu_lists(Options& to, const Given& given) {
    to.placement.cpu_lists.clear();
    std::istringstream lists(given.filled() + ':');
    for (std::string list; std::getline(lists, list, ':');) {
        try {
            std::erase(list, ' ');
            to.placement.cpu_lists.push_back(placement::IdSet::parse(list).text());
        } catch (const placement::PlacementError&) {
            to.placement.cpu_lists.emplace_back();
        }
        if (to.placement.cpu_lists.back().empty())
            throw Error(fmt::format(
                "--cpu-list takes a list of CPUs for each rank, such as 0-3:8,10, and '{}' is none", list));
    }
}

void choose_backend(Options& to, const std::string& backend) {
    if (to.rendezvous.backend != "auto" && to.rendezvous.backend != backend)
        throw Error(fmt::format("the backends {} and {} were both asked for; choose one",
                                to.rendezvous.backend, backend));
    to.rendezvous.backend = backend;
}

void read_backend(Options& to, const Given& given) {
    given.choice();
    choose_backend(to, given.text);
}

void read_port_range(Options& to, const Given& given) {
    constexpr int kFirstUnprivileged = 1024, kLast = 65535;
    const std::size_t colon = given.text.find(':');
    const long long low = os::parse_integer(given.text.substr(0, colon)).value_or(0);
    const long long high = os::parse_integer(given.text.substr(colon + 1)).value_or(0);
    if (colon == std::string::npos || low < kFirstUnprivileged || low > high || high > kLast) {
        throw Error(
            fmt::format("{} takes LOW:HIGH, two ports from {} to {} with the lower first, such as "
                        "20000:20099, not '{}'",
                        given.option, kFirstUnprivileged, kLast, given.text));
    }
    to.rendezvous.port_range = {static_cast<std::uint16_t>(low), static_cast<std::uint16_t>(high)};
}

void read_stdin(Options& to, const Given& given) {
    to.program.stdin_rank.reset();
    if (given.text != "none")
        to.program.stdin_rank = parse_count(given.option + ", if not none,", given.text, 0, kMaxRanks - 1);
}

OptionGroup ranks_group() {
    return {"Ranks",
            false,
            {{"-n", "N|gpu", "Ranks per launcher (default: one per usable GPU, else 1)",
              "[In an allocation](slurm.md#in-an-allocation) without GPUs, the default is one per task",
              read_ranks},
             {"--total", "N", "Ranks in the whole job; -np N means the same",
              "They are spread by GPU count, else by the allocation's tasks, else evenly",
              [](Options& to, const Given& given) { to.layout.total = given.count(1, kMaxRanks); }},
             {"-N,--nodes", "N", "Nodes to use; MIN:MAX lets launchers that you start come and go",
              "Those of the allocation, or the number of launchers that you start",
              [](Options& to, const Given& given) { to.node_rules.most = read_node_range(to, given); }},
             {"--node-rank", "N", "This launcher's place among the -N that you start yourself",
              "It counts from 0, and is for jobs [without Slurm](ssh.md#launchers-that-you-start)",
              [](Options& to, const Given& given) {
                  to.rendezvous.node_rank = given.count(0, kMaxLaunchers - 1);
              }},
             {"-x,--set-env", "VAR[=VALUE]", "Set a variable for every rank; repeatable", "",
              [](Options& to, const Given& given) { to.settings.push_back(given.setting()); }}}};
}

OptionGroup programs_group() {
    return {"Programs",
            true,
            {{"--app-file", "FILE", "Run several programs as one job: a line for each, in place of PROGRAM",
              "[Each line](programs.md#several-programs-in-one-job) has its own `-n`, `-x`, GPUs and cores",
              nullptr},  // it has been turned into --app-line by then
             {"--app-line", "LINE", "One such line; repeatable", "", read_app},
             {"--wrap", "COMMAND", "Put these words before the program: 'perf record'",
              "They are split as a shell would, but none runs. They may have "
              "[placeholders](benchmarking.md#placeholders)",
              read_wrap},
             {"--wrap-ranks", "RANKS", "Wrap only these ranks, such as 0,4-7", "",
              [](Options& to, const Given& given) {
                  to.program.wrap_ranks = RankList::parse(given.option, given.text);
              }},
             {"--expand", "", "Fill placeholders in the program's words, -x, --report and --output-dir too",
              "", [](Options& to, const Given&) { to.program.expands = true; }},
             {"--pmi-port", "", "Serve PMI on a port, for MPICH behind a wrapper that closes descriptors", "",
              [](Options& to, const Given&) { to.program.pmi_port = true; }}}};
}

OptionGroup placement_group() {
    return {"Placement",
            false,
            {{"-g,--gpus", "LIST", "GPUs to use: nvidia-smi or ROCm indices, ranges or UUIDs",
              "They must be within an inherited `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES`. Repeat one "
              "to [share it](placement.md)",
              [](Options& to, const Given& given) { to.placement.gpus = given.text; }},
             {"--gpus-per-rank", "N|all", "GPUs for each rank (default: 1)",
              "With `all`, the default is one rank a node", read_gpus_per_rank},
             {"--cpus-per-rank", "N", "Whole cores for each rank (default: an even share)",
              "They are those near its GPU",
              [](Options& to, const Given& given) {
                  to.placement.cpus_per_rank = given.count(1, kMaxCoresPerRank);
              }},
             {"--gpu-visibility", "own|all", "Which GPUs a rank sees (default: own)",
              "`all` is all of the job's on its host",
              [](Options& to, const Given& given) { to.placement.all_gpus_visible = given.choice() == 1; }},
             {"--cpu-list", "0-3:8-11", "The CPUs of local rank 0, of local rank 1, and so on",
              "They are the kernel's numbers, of hardware threads", read_cpu_lists},
             {"--map-by", "spread|packed",
              "Ranks without GPUs across the sockets (default), or filling one first", "",
              [](Options& to, const Given& given) { to.placement.packed = given.choice() == 1; }},
             {"--bind-to", "cpu|memory|network|all|none|core|numa|socket",
              "What to bind; repeatable (default: cores, and near memory preferred)",
              "The last three say [how widely](placement.md#binding)", read_binding},
             {"--bind-strict", "", "Make a refused binding an error", "",
              [](Options& to, const Given&) { to.placement.bind_strict = true; }},
             {"--dry-run", "", "Print the plan and start no rank",
              "In an allocation it prints the srun command too",
              [](Options& to, const Given&) { to.start.dry_run = true; }},
             {"--json", "", "Print that plan as JSON", "",
              [](Options& to, const Given&) { to.start.json = true; }},
             {"--topology", "FILE", "Print the plan for the machine in an hwloc XML file", "",
              [](Options& to, const Given& given) { to.placement.topology = given.filled(); }}}};
}

OptionGroup across_nodes_group() {
    return {
        "Across nodes",
        false,
        {{"-H,--hosts", "LIST", "Start the launchers on these hosts: a,b:4",
          "By [ssh](ssh.md), or in an allocation by srun. A number after a host is its ranks",
          [](Options& to, const Given& given) { append(to.layout.hosts, parse_host_list(given.text, 0)); }},
         {"--hostfile", "FILE", "The same, from a file", "In Open MPI's or Hydra's syntax",
          [](Options& to, const Given& given) {
              append(to.layout.hosts, read_host_file(given.filled()).hosts);
          }},
         {"--exclude", "LIST", "Leave these hosts out", "Of those listed, or of the allocation",
          [](Options& to, const Given& given) {
              for (const Host& host : parse_host_list(given.text, 0)) to.start.excluded.push_back(host.name);
          }},
         {"--ssh", "COMMAND", "What to run in place of ssh",
          "It is split into words, and given the host and then the remote command",
          [](Options& to, const Given& given) { to.start.ssh = split_words(given.filled()); }},
         {"--backend", "auto|local|pmix|slurm|file|env", "How launchers find each other; local ignores Slurm",
          "A lone launcher has nobody to meet", read_backend},
         {"--slurm", "", "The same as --backend slurm", "",
          [](Options& to, const Given&) { choose_backend(to, "slurm"); }},
         {"--file-backend", "", "The same as --backend file", "",
          [](Options& to, const Given&) { choose_backend(to, "file"); }},
         {"-d,--coord-dir", "DIR", "A folder that all nodes share, for the file backend",
          "Only what rankrun made in it is removed",
          [](Options& to, const Given& given) { to.rendezvous.folder = given.filled(); }},
         {"--no-cleanup", "", "Keep the coordination files", "",
          [](Options& to, const Given&) { to.rendezvous.keep_files = true; }},
         {"--coord-addr", "HOST:PORT", "Node 0's address, for the env backend", "",
          [](Options& to, const Given& given) { to.rendezvous.address = given.filled(); }},
         {"--interface", "NAME", "The network interface between launchers", "It is node 0's that counts",
          [](Options& to, const Given& given) { to.rendezvous.interface = given.filled(); }},
         {"--port-range", "LOW:HIGH", "Open only these TCP ports to other hosts (default: any)",
          "Use it [behind a firewall](ssh.md#behind-a-firewall). It includes `MASTER_PORT` and `{port}`",
          read_port_range},
         {"--srun-arg", "ARG", "Pass this to the srun that rankrun starts; repeatable",
          "It [overrides rankrun's own](slurm.md#in-an-allocation)",
          [](Options& to, const Given& given) { to.start.srun_arguments.push_back(given.text); }},
         {"--startup-timeout", "TIME",
          "How long launchers, and recovering ranks, wait for each other (default: 5m)",
          "A launcher says after 5 s that it waits",
          [](Options& to, const Given& given) { to.timeouts.startup = given.duration(); }}}};
}

OptionGroup input_and_output_group() {
    return {"Input and output",
            true,
            {{"--stdin", "RANK|none", "Who reads stdin (default: 0)", "", read_stdin},
             {"--tag-output", "", "Put [RANK] before each line", "",
              [](Options& to, const Given&) { to.output.tagged = true; }},
             {"--line-buffered", "", "Have C's stdout flushed at each line, so that a crash loses none",
              "Each rank's stdout is a pseudo-terminal then",
              [](Options& to, const Given&) { to.output.buffering = Buffering::lines; }},
             {"--output-ranks", "RANKS", "Show only these ranks' output, such as 0,4-7",
              "`--output-dir` still gets all, and a rank that fails is still quoted",
              [](Options& to, const Given& given) {
                  to.output.shown = RankList::parse(given.option, given.text);
              }},
             {"--debug", "RANK", "Run that rank under gdb, with the terminal and Ctrl-C",
              "It may be [on any node](hangs.md#a-debugger-on-one-rank)",
              [](Options& to, const Given& given) { to.program.debug_rank = given.count(0, kMaxRanks - 1); }},
             {"--output-dir", "DIR", "Also keep each rank's output in files there",
              "They are `rank-N.out` and `rank-N.err`. Those of an earlier job's higher ranks are removed",
              [](Options& to, const Given& given) { to.output.folder = given.filled(); }},
             {"--report", "FILE", "Write the job's events as JSON Lines",
              "[The report](formats.md#the-report) replaces only a report or an empty file",
              [](Options& to, const Given& given) { to.report.path = given.filled(); }},
             {"--summary", "", "Show each rank's placement, time and memory at the end", "",
              [](Options& to, const Given&) { to.report.summary = true; }}}};
}

OptionGroup pairs_group() {
    return {
        "Pairs of nodes",
        true,
        {{"--each-pair", "", "Run the program on every pair of nodes, and name the slow ones",
          "It needs an allocation or `-H`, and [exits 1 if it names "
          "any](benchmarking.md#finding-a-slow-node)",
          [](Options& to, const Given&) { to.pairs.wanted = true; }},
         {"--metric", "REGEX", "Judge by the last number that the first group matches (default: run time)",
          "", [](Options& to, const Given& given) { to.pairs.metric = given.filled(); }},
         {"--lower-is-better", "", "That number is a time, say, and not a rate", "",
          [](Options& to, const Given&) { to.pairs.lower_is_better = true; }}}};
}

OptionGroup general_group() {
    return {
        "General",
        false,
        {{"-v,--verbose", "", "Say what is started, and where; -vv traces every event and order", "",
          [](Options& to, const Given&) { to.verbosity.trace = std::exchange(to.verbosity.verbose, true); }},
         {"-q,--quiet", "", "Print no notices, only failures and errors", "",
          [](Options& to, const Given&) { to.verbosity.quiet = true; }},
         {"--version", "", "Print the versions and features in use", "",
          [](Options& to, const Given&) { to.version = true; }},
         {"-h,--help", "", "Print the common options; with a topic or 'all' after it, the others", "",
          [](Options& to, const Given&) { to.help = true; }}}};
}

}  // namespace

std::string Given::filled() const {
    if (text.empty()) throw Error(option + " was given an empty value");
    return text;
}

std::vector<std::string> Given::command() const {
    try {
        std::vector<std::string> words = split_words(text);
        if (words.empty()) throw Error("it names no program");
        return words;
    } catch (const Error& error) {
        throw Error(fmt::format("{} '{}': {}", option, text, error.what()));
    }
}

Setting Given::setting() const {
    const auto equals = text.find('=');
    if (equals == 0 || text.empty())
        throw Error(fmt::format("{} takes VAR or VAR=VALUE, not '{}'", option, text));
    return {text.substr(0, equals),
            equals == std::string::npos ? std::nullopt : std::optional(text.substr(equals + 1))};
}

int Given::choice() const {
    const std::vector<std::string> words = os::split(form, '|');
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) throw Error(fmt::format("{} takes {}, not '{}'", option, form, text));
    return static_cast<int>(found - words.begin());
}

int read_node_range(Options& to, const Given& given) {
    const std::size_t colon = given.text.find(':');
    const int least = parse_count(given.option, given.text.substr(0, colon), 1, kMaxLaunchers);
    const int most = parse_count(given.option, given.text.substr(colon + 1), 1, kMaxLaunchers);
    if (most < least)
        throw Error(fmt::format("{} takes MIN:MAX, and in {} MAX is below MIN", given.option, given.text));
    to.node_rules.least = least < most ? std::optional(least) : std::nullopt;
    return most;
}

std::vector<OptionGroup> option_table() {
    std::vector<OptionGroup> table{ranks_group(),        programs_group(),         placement_group(),
                                   across_nodes_group(), input_and_output_group(), pairs_group()};
    for (OptionGroup& group : failure_groups()) table.push_back(std::move(group));
    table.push_back(general_group());
    return table;
}

}  // namespace rankrun::launcher
