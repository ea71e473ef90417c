// The flags of torchrun: those that rankrun honours, and those that it refuses.
#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <rankrun/placement/binding.hpp>

#include "cli/torchrun/line.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using TorchLine = TorchrunLine;
using Second = const std::string&;

void read_nodes(TorchLine& to, const Given& given, Second /*second*/) {
    to.most_nodes = read_node_range(to.options, given);
}

void read_processes(TorchLine& to, const Given& given, Second /*second*/) {
    Options& options = to.options;
    const int cpus = std::max(1, placement::current_binding().cpus.size());
    options.layout.rank_per_gpu = given.text == "gpu" || given.text == "auto";
    options.layout.ranks_without_gpu = given.text == "auto" ? cpus : 0;
    options.layout.ranks.reset();
    if (options.layout.rank_per_gpu) return;
    options.layout.ranks = given.text == "cpu" ? cpus
                                               : parse_count(given.option + ", if not gpu, cpu or auto,",
                                                             given.text, 1, kMaxRanksPerLauncher);
}

void read_rendezvous_backend(TorchLine& to, const Given& given, Second /*second*/) {
    if (given.text != "static" && given.text != "c10d")
        throw Error(
            fmt::format("{} {} cannot be honoured; c10d needs no other service", given.option, given.text));
    to.backend = given.text;
}

void read_configuration(TorchLine& to, const Given& given, Second /*second*/) {
    for (std::string entry : os::split(given.text, ',')) {
        std::erase(entry, ' ');
        const std::size_t equals = entry.find('=');
        if (equals == std::string::npos)
            throw Error(fmt::format("{} takes KEY=VALUE, not '{}'", given.option, entry));
        const std::string key = entry.substr(0, equals), value = entry.substr(equals + 1);
        if (key == "timeout" || key == "join_timeout") {
            to.options.timeouts.startup = parse_duration(key, value);
        } else if (key == "last_call_timeout") {
            to.options.node_rules.last_call = parse_duration(key, value);
        } else if (key == "is_host") {
            to.options.rendezvous.serves = os::matches(value, {"1", "t*", "T*", "y*", "Y*"});
        } else if (!os::matches(key,
                                {"read_timeout", "close_timeout", "heartbeat_timeout", "keep_alive_*"}) &&
                   entry != "store_type=tcp") {
            to.options.start.notices.push_back(fmt::format("{} {} has no effect", given.option, entry));
        }
    }
}

// Parses one value for all ranks, such as "3", or values by local rank, such as "0:1,1:2".
StreamChoice streams_in(const Given& given) {
    if (given.text.find(':') == std::string::npos) return {given.count(0, 3)};
    StreamChoice choice;
    for (const std::string& entry : os::split(given.text, ',')) {
        const std::size_t colon = entry.find(':');
        const auto rank = static_cast<std::size_t>(
            parse_count(given.option + "'s rank", entry.substr(0, colon), 0, kMaxRanksPerLauncher));
        choice.by_local_rank.resize(std::max(choice.by_local_rank.size(), rank + 1));
        choice.by_local_rank[rank] =
            parse_count(given.option, colon == std::string::npos ? "" : entry.substr(colon + 1), 0, 3);
    }
    return choice;
}

void read_filter(TorchLine& to, const Given& given, Second /*second*/) {
    to.options.output.logs.shown.clear();
    for (const std::string& rank : os::split(given.text, ','))
        to.options.output.logs.shown.push_back(parse_count(given.option, rank, 0, kMaxRanksPerLauncher));
}

// torchrun's "exclusive" is rankrun's usual share of the cores near the GPU.
void read_numa_binding(TorchLine& to, const Given& given, Second /*second*/) {
    constexpr std::array kKinds{"numa", "socket", "cpu", "cpu"};
    to.options.placement.bind_to = {kKinds.at(static_cast<std::size_t>(given.choice()))};
}

void read_stop_signals(TorchLine& to, const Given& given, Second /*second*/) {
    to.options.failure.stop_signals.clear();
    for (std::string name : os::split(given.text, ',')) {
        std::erase(name, ' ');
        if (!os::matches(name, {"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM",
                                "SIGXCPU", "SIGABRT", "SIGPWR"}))
            cannot_honour(
                given.option + ' ' + name,
                "besides the defaults, it takes SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGABRT and SIGPWR");
        to.options.failure.stop_signals.push_back(parse_signal(given.option, name));
    }
}

// Splits at commas, where two commas stand for one.
std::vector<std::string> filters_in(const std::string& text) {
    std::vector<std::string> filters(1);
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] != ',' || text[at + 1] == ',') {
            filters.back() += text[text[at] == ',' ? ++at : at];
        } else {
            filters.emplace_back();
        }
    }
    std::erase(filters, "");
    return filters;
}

void read_plugin(TorchLine& /*to*/, const Given& given, Second /*second*/) {
    if (!os::matches(given.text, {"default", "null", "console"}))
        cannot_honour(given.option + ' ' + given.text,
                      "--output-dir and --report keep the output and the events");
}

}  // namespace

std::vector<Flag<TorchrunLine>> torchrun_flags() {
    return {
        {{"--nproc-per-node", "N|gpu|cpu|auto", "Ranks on each node (default: 1)"}, read_processes},
        {{"--nnodes", "N|MIN:MAX", "Nodes, on each of which you start this (default: 1)"}, read_nodes},
        {{"--standalone", "", "One node, on a free port"},
         [](TorchLine& to, const Given&, Second) { to.standalone = true; }},
        {{"--rdzv-backend", "static|c10d", "With c10d, all nodes run the same line"},
         read_rendezvous_backend},
        {{"--rdzv-endpoint", "HOST[:PORT]", "Where the nodes meet"},
         [](TorchLine& to, const Given& given, Second) { to.endpoint = given.text; }},
        {{"--rdzv-id", "ID", "The job's name, the same on all nodes"},
         [](TorchLine& to, const Given& given, Second) { to.options.output.logs.run_id = given.filled(); }},
        {{"--rdzv-conf", "KEY=VALUE,...", "join_timeout, last_call_timeout and is_host"}, read_configuration},
        {{"--node-rank", "N", "This node's number, with the static backend"},
         [](TorchLine& to, const Given& given, Second) { to.node_rank = given.count(0, kMaxLaunchers - 1); }},
        {{"--master-addr", "HOST", "Node 0's address, with the static backend"},
         [](TorchLine& to, const Given& given, Second) {
             to.master_host = without_brackets(given.filled());
         }},
        {{"--master-port", "PORT", "And its port (default: 29500, or on one node a free one)"},
         [](TorchLine& to, const Given& given, Second) { to.master_port = given.count(0, 65535); }},
        {{"--local-addr", "HOST", nullptr},
         [](TorchLine& to, const Given& given, Second) { to.local_address = given.text; }},
        {{"--max-restarts", "N", "Start all ranks again after a failure, so many times"},
         [](TorchLine& to, const Given& given, Second) { to.max_restarts = given.count(0, 1000000); }},
        {{"-m,--module", "", "SCRIPT is a Python module"},
         [](TorchLine& to, const Given&, Second) { to.module = true; }},
        {{"--no-python", "", "SCRIPT is a program"},
         [](TorchLine& to, const Given&, Second) { to.no_python = true; }},
        {{"--log-dir", "DIR", "Where the next two put their files"},
         [](TorchLine& to, const Given& given, Second) { to.options.output.logs.folder = given.text; }},
        {{"-r,--redirects", "STREAMS", "Into files: 1 for stdout, 2 for stderr, 3 for both; or RANK:N,..."},
         [](TorchLine& to, const Given& given, Second) {
             to.options.output.logs.redirects = streams_in(given);
         }},
        {{"-t,--tee", "STREAMS", "Into files, and with [ROLE RANK]: to the console"},
         [](TorchLine& to, const Given& given, Second) { to.options.output.logs.tee = streams_in(given); }},
        {{"--local-ranks-filter", "RANKS", "Only these local ranks reach the console"}, read_filter},
        {{"--role", "NAME", "For ROLE_NAME and those tags"},
         [](TorchLine& to, const Given& given, Second) { to.options.output.logs.role = given.filled(); }},
        {{"--log-line-prefix-template", "TEXT",
          "In place of those tags, with ${rank}, ${local_rank} and more"},
         [](TorchLine& to, const Given& given, Second) { to.options.output.tag_template = given.text; }},
        {{"--duplicate-stdout-filters", "WORDS",
          "Copy lines of --tee with one of these to filtered_stdout.log"},
         [](TorchLine& to, const Given& given, Second) {
             to.options.output.logs.stdout_filters = filters_in(given.text);
         }},
        {{"--duplicate-stderr-filters", "WORDS", "The same for stderr"},
         [](TorchLine& to, const Given& given, Second) {
             to.options.output.logs.stderr_filters = filters_in(given.text);
         }},
        {{"--logs-specs,--event-log-handler", "NAME", nullptr}, read_plugin},
        {{"--numa-binding", "node|socket|exclusive|core-complex", "Which cores near its GPU each rank gets"},
         read_numa_binding},
        {{"--virtual-local-rank", "", "Each rank has LOCAL_RANK 0, and sees only its own GPU"},
         [](TorchLine& to, const Given&, Second) { to.options.variables.virtual_local_rank = true; }},
        {{"--signals-to-handle", "SIGNALS", "More signals that stop the job, such as SIGUSR1"},
         read_stop_signals},
        {{"--shutdown-timeout", "TIME", "How long ranks get to end after such a signal (default: 30)"},
         [](TorchLine& to, const Given& given, Second) { to.options.timeouts.grace = given.duration(); }},
        {{"--monitor-interval,--start-method", "VALUE", nullptr}, nullptr},
        {{"--run-path", "", nullptr}, nullptr},
        {{"-h,--help", "", "Print this help"},
         [](TorchLine& to, const Given&, Second) { to.options.help = true; }},
    };
}

std::span<const Refusal> torchrun_refusals() {
    static constexpr auto kRefusals = std::to_array<Refusal>({
        {"--print-completion", "rankrun comes with completion for bash"},
    });
    return kRefusals;
}

}  // namespace rankrun::launcher
