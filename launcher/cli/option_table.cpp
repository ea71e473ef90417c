// rankrun's options, one row each, and the functions that read their values. The options for failures and bad
// nodes are in failure_options.cpp.
//
// A row's summary is the one line that --help shows. Its details are further sentences in Markdown, which
// follow the summary in docs/options.md and in the man page. Neither ends in a full stop, because the page
// generator adds the ones that it needs. After changing a row, build the target `option-pages`.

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

// No message quotes the command, which may hold a secret.
void read_notify(Options& to, const Given& given) {
    try {
        to.report.notify = split_words(given.text);
    } catch (const Error& error) {
        throw Error(fmt::format("in the command of --notify, {}", error.what()));
    }
    if (!to.report.notify.empty() && to.report.notify[0].find('=') < to.report.notify[0].find('/'))
        throw Error(
            "--notify runs no shell, so its command cannot begin with VAR=VALUE; put env before that");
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
    return {
        "Ranks",
        false,
        {{"-n", "N|gpu", "Ranks per launcher, so usually per node (default: one per usable GPU, else 1)",
          "`gpu` asks for one rank per GPU, and is refused where there is none. [In a Slurm "
          "allocation](slurm.md#in-an-allocation) without GPUs, "
          "the default is one rank per task",
          read_ranks},
         {"--total", "N", "Ranks in the whole job; -np N means the same",
          "rankrun spreads them over the nodes in proportion to their GPUs, or else to the allocation's "
          "tasks, or else evenly. It cannot be combined with `-n`",
          [](Options& to, const Given& given) { to.layout.total = given.count(1, kMaxRanks); }},
         {"-N,--nodes", "N", "Number of nodes; with MIN:MAX, nodes may join and leave",
          "In an allocation or with a host list, the job uses N of those nodes. If you start the launchers "
          "yourself, N is how many you start. MIN:MAX is only for launchers that you start yourself",
          [](Options& to, const Given& given) { to.node_rules.most = read_node_range(to, given); }},
         {"--node-rank", "N", "This launcher's number, from 0, if you start the launchers yourself",
          "It is for jobs [without Slurm](ssh.md#launchers-that-you-start), and needs `-N`",
          [](Options& to, const Given& given) {
              to.rendezvous.node_rank = given.count(0, kMaxLaunchers - 1);
          }},
         {"-x,--set-env", "VAR[=VALUE]", "Set an environment variable for every rank; repeatable",
          "Without a value, the ranks get the value that the variable has in rankrun's environment",
          [](Options& to, const Given& given) { to.settings.push_back(given.setting()); }}}};
}

OptionGroup programs_group() {
    return {
        "Programs",
        true,
        {{"--app-file", "FILE", "Run several programs as one job, from a file with one per line",
          "The file takes the place of PROGRAM. [Each line](programs.md#several-programs-in-one-job) can set "
          "its own rank count, variables, GPUs and cores",
          nullptr},  // The parser replaces this option with an --app-line for each line.
         {"--app-line", "LINE", "Give one line of an app file on the command line; repeatable", "", read_app},
         {"--wrap", "COMMAND", "Run each rank under a wrapper command, such as 'perf record'",
          "rankrun splits COMMAND into arguments as a shell would, but does not run a shell. COMMAND may "
          "contain [placeholders](benchmarking.md#placeholders) such as `{rank}`",
          read_wrap},
         {"--wrap-ranks", "RANKS", "Apply --wrap only to these ranks, such as 0,4-7", "",
          [](Options& to, const Given& given) {
              to.program.wrap_ranks = RankList::parse(given.option, given.text);
          }},
         {"--expand", "", "Fill in placeholders such as {rank} in the program's command line",
          "[Placeholders](benchmarking.md#placeholders) are then also filled in the values of `-x`, "
          "`--report` and `--output-dir`",
          [](Options& to, const Given&) { to.program.expands = to.program.expands_paths = true; }},
         {"--pmi-port", "", "Serve PMI on a TCP port instead of an inherited file descriptor",
          "An MPICH program needs this if it runs behind [a wrapper that closes "
          "descriptors](programs.md#wrappers-that-close-descriptors)",
          [](Options& to, const Given&) { to.program.pmi_port = true; }}}};
}

OptionGroup placement_group() {
    return {
        "Placement",
        false,
        {{"-g,--gpus", "LIST", "GPUs to use, as nvidia-smi or ROCm indices, ranges or UUIDs",
          "If `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES` is set, the GPUs must be among those that it "
          "lists. Repeat a GPU to [share it between ranks](placement.md#gpus), as in `-g 0,0,1,1`",
          [](Options& to, const Given& given) { to.placement.gpus = given.text; }},
         {"--gpus-per-rank", "N|all", "GPUs for each rank (default: 1)",
          "With `all`, the job has one rank per node by default", read_gpus_per_rank},
         {"--cpus-per-rank", "N", "Whole cores for each rank (default: an even share)",
          "rankrun chooses cores near the rank's GPU",
          [](Options& to, const Given& given) {
              to.placement.cpus_per_rank = given.count(1, kMaxCoresPerRank);
          }},
         {"--gpu-visibility", "auto|own|all", "Which GPUs a rank can see (default: auto)",
          "With `own`, a rank sees only its own GPUs. With `all`, it sees all of the job's GPUs on its host. "
          "`auto` means [`all` for PyTorch programs](placement.md#which-gpus-a-rank-sees), and `own` for the "
          "rest",
          [](Options& to, const Given& given) {
              to.placement.visibility = static_cast<GpuVisibility>(given.choice());
          }},
         {"--cpu-list", "0-3:8-11", "Bind each local rank to a list of CPUs; colons separate the lists",
          "The first list is for local rank 0, the second for local rank 1, and so on. The numbers are the "
          "kernel's CPU numbers, which count hardware threads",
          read_cpu_lists},
         {"--map-by", "spread|packed", "How ranks without GPUs are placed on the sockets (default: spread)",
          "`spread` distributes them across the sockets, and `packed` fills one socket before the next",
          [](Options& to, const Given& given) { to.placement.packed = given.choice() == 1; }},
         {"--bind-to", "cpu|memory|network|all|none|core|numa|socket",
          "What to bind; repeatable (default: bind cores, and prefer nearby memory)",
          "`cpu`, `memory`, `network`, `all` and `none` choose the resources to bind. `core`, `numa` and "
          "`socket` choose [how wide the CPU binding is](placement.md#binding)",
          read_binding},
         {"--bind-strict", "", "Fail if the system refuses a binding", "",
          [](Options& to, const Given&) { to.placement.bind_strict = true; }},
         {"--dry-run", "", "Print each rank's GPUs, cores, memory and NICs, and start no rank",
          "In an allocation, rankrun also prints the srun command that it would run",
          [](Options& to, const Given&) { to.start.dry_run = true; }},
         {"--json", "", "With --dry-run, print the plan as JSON", "",
          [](Options& to, const Given&) { to.start.json = true; }},
         {"--topology", "FILE", "Print the plan for the machine that an hwloc XML file describes",
          "This implies `--dry-run`",
          [](Options& to, const Given& given) { to.placement.topology = given.filled(); }}}};
}

OptionGroup across_nodes_group() {
    return {
        "Across nodes",
        false,
        {{"-H,--hosts", "LIST", "Run on these hosts, such as a,b:4",
          "rankrun starts a launcher on each host [by ssh](ssh.md), or by srun in an allocation. A number "
          "after a host is how many ranks it runs",
          [](Options& to, const Given& given) { append(to.layout.hosts, parse_host_list(given.text, 0)); }},
         {"--hostfile", "FILE", "Run on the hosts that a file lists",
          "The file may use Open MPI's or Hydra's syntax",
          [](Options& to, const Given& given) {
              append(to.layout.hosts, read_host_file(given.filled()).hosts);
          }},
         {"--exclude", "LIST", "Leave these hosts out of the host list or the allocation", "",
          [](Options& to, const Given& given) {
              for (const Host& host : parse_host_list(given.text, 0)) to.start.excluded.push_back(host.name);
          }},
         {"--ssh", "COMMAND", "The command to run in place of ssh",
          "rankrun splits COMMAND into arguments, and appends the host and then the remote command",
          [](Options& to, const Given& given) { to.start.ssh = split_words(given.filled()); }},
         {"--backend", "auto|local|pmix|slurm|file|env",
          "How the launchers find each other (default: auto); local ignores Slurm",
          "`pmix`, `slurm`, `file` and `env` are [the bootstrap backends](bootstrap.md#which-backend). A job "
          "with only one launcher needs none of them",
          read_backend},
         {"--slurm", "", "The same as --backend slurm", "",
          [](Options& to, const Given&) { choose_backend(to, "slurm"); }},
         {"--file-backend", "", "The same as --backend file", "",
          [](Options& to, const Given&) { choose_backend(to, "file"); }},
         {"-d,--coord-dir", "DIR", "A folder that all nodes share, for the file backend",
          "When it cleans up, rankrun removes only what it created in the folder",
          [](Options& to, const Given& given) { to.rendezvous.folder = given.filled(); }},
         {"--no-cleanup", "", "Keep the coordination files when the job ends", "",
          [](Options& to, const Given&) { to.rendezvous.keep_files = true; }},
         {"--coord-addr", "HOST:PORT", "Node 0's address, for the env backend", "",
          [](Options& to, const Given& given) { to.rendezvous.address = given.filled(); }},
         {"--interface", "NAME", "The network interface for connections between launchers",
          "Node 0's setting applies to the whole job",
          [](Options& to, const Given& given) { to.rendezvous.interface = given.filled(); }},
         {"--port-range", "LOW:HIGH", "Open only these TCP ports to other hosts (default: any)",
          "Use it [behind a firewall](ssh.md#behind-a-firewall). rankrun also picks `MASTER_PORT` and the "
          "placeholder `{port}` from this range",
          read_port_range},
         {"--passthrough", "", "Under srun, bind the task and become the program, with Slurm's own PMI",
          "This is what rrun does. No rankrun stays to [supervise the job](slurm.md#passthrough-mode)",
          [](Options& to, const Given&) { to.start.passthrough = true; }},
         {"--srun-arg", "ARG", "Pass an argument to the srun that rankrun starts; repeatable",
          "It [overrides the arguments that rankrun chooses](slurm.md#in-an-allocation)",
          [](Options& to, const Given& given) { to.start.srun_arguments.push_back(given.text); }},
         {"--startup-timeout", "TIME", "How long the launchers wait for each other (default: 5m)",
          "The same limit applies to ranks that wait for each other during a recovery. A launcher that has "
          "waited for 5 s prints a notice",
          [](Options& to, const Given& given) { to.timeouts.startup = given.duration(); }}}};
}

OptionGroup input_and_output_group() {
    return {
        "Input and output",
        true,
        {{"--stdin", "RANK|none", "The rank that reads stdin (default: 0)", "", read_stdin},
         {"--tag-output", "", "Put the rank's number, as in [3], before each line of output", "",
          [](Options& to, const Given&) { to.output.tagged = true; }},
         {"--timestamp-output", "", "Put the date and time before each line of output",
          "It is the local time at which the rank's launcher read the line",
          [](Options& to, const Given&) { to.output.timestamps = true; }},
         {"--fold-output", "",
          "Print a line that many ranks write at about the same time once, with their ranks",
          "See [Folding](supervision.md#folding-repeated-lines)",
          [](Options& to, const Given&) { to.output.tagged = to.output.folds = true; }},
         {"--line-buffered", "", "Make C's stdout flush at each line, so that a crash loses no lines",
          "rankrun does this by giving each rank a pseudo-terminal as its stdout",
          [](Options& to, const Given&) { to.output.buffering = Buffering::lines; }},
         {"--output-ranks", "RANKS", "Show only these ranks' output, such as 0,4-7",
          "`--output-dir` still gets every rank's output, and a failure message still quotes the stderr "
          "of the rank that failed",
          [](Options& to, const Given& given) {
              to.output.shown = RankList::parse(given.option, given.text);
          }},
         {"--backtrace", "", "Print the native stack of a rank that crashes",
          "See [Crashes](supervision.md#crashes)",
          [](Options& to, const Given&) { to.variables.backtraces = true; }},
         {"--debug", "RANK", "Run one rank under gdb, which gets the terminal and Ctrl-C",
          "The rank may be [on any node](hangs.md#a-debugger-on-one-rank)",
          [](Options& to, const Given& given) { to.program.debug_rank = given.count(0, kMaxRanks - 1); }},
         {"--output-dir", "DIR", "Also save each rank's output in files in this folder",
          "The files are `rank-N.out` and `rank-N.err`. If an earlier job with more ranks used the "
          "folder, the files of its extra ranks are removed",
          [](Options& to, const Given& given) { to.output.folder = given.filled(); }},
         {"--report", "FILE", "Write the job's events to a file, as JSON Lines",
          "rankrun overwrites an existing file only if it is empty or holds an earlier "
          "[report](formats.md#the-report)",
          [](Options& to, const Given& given) { to.report.path = given.filled(); }},
         {"--notify", "COMMAND", "Run a command for each failure, restart, dropped node and the job's end",
          "It gets [the report's line on its stdin](recovery.md#telling-someone). rankrun splits COMMAND "
          "into arguments as a shell would, but does not run a shell. An empty COMMAND turns a default off",
          read_notify},
         {"--summary", "", "Show each rank's placement, time and memory when the job ends", "",
          [](Options& to, const Given&) { to.report.summary = true; }}}};
}

void compare_each(Options& to, CompareRules::Each each) {
    if (to.compare.is_wanted() && to.compare.each != each)
        throw Error("--each-pair and --each-node cannot go together; run one after the other");
    to.compare.each = each;
}

OptionGroup comparing_group() {
    return {"Comparing nodes and pairs",
            true,
            {{"--each-pair", "", "Run the program on every pair of nodes, and name the slow nodes",
              "It needs an allocation or `-H`. rankrun exits with 1 if it [finds a slow node or "
              "link](benchmarking.md#finding-a-slow-node)",
              [](Options& to, const Given&) { compare_each(to, CompareRules::Each::pair); }},
             {"--each-node", "", "Run the program once on each node, and name the slow nodes",
              "It needs an allocation or `-H`. rankrun exits with 1 if it [finds a node that is slow or "
              "fails](benchmarking.md#testing-each-node)",
              [](Options& to, const Given&) { compare_each(to, CompareRules::Each::node); }},
             {"--metric", "REGEX", "Compare the runs by a number in their output (default: the run time)",
              "The number is what the first group of REGEX captures in its last match",
              [](Options& to, const Given& given) { to.compare.metric = given.filled(); }},
             {"--lower-is-better", "", "Treat a lower --metric as better, as for a latency", "",
              [](Options& to, const Given&) { to.compare.lower_is_better = true; }}}};
}

OptionGroup general_group() {
    return {
        "General",
        false,
        {{"-v,--verbose", "", "Print what is started, and where; -vv traces the launchers' messages too", "",
          [](Options& to, const Given&) { to.verbosity.trace = std::exchange(to.verbosity.verbose, true); }},
         {"-q,--quiet", "", "Print only failures and errors, and no notices", "",
          [](Options& to, const Given&) { to.verbosity.quiet = true; }},
         {"--version", "", "Print the versions and features in use", "",
          [](Options& to, const Given&) { to.version = true; }},
         {"-h,--help", "", "Print the common options; add a topic or 'all' to see the others", "",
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
                                   across_nodes_group(), input_and_output_group(), comparing_group()};
    for (OptionGroup& group : failure_groups()) table.push_back(std::move(group));
    table.push_back(general_group());
    return table;
}

}  // namespace rankrun::launcher
