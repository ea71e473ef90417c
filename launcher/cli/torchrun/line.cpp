#include "cli/torchrun/line.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cctype>

#include "info/version.hpp"
#include "job/exit_codes.hpp"
#include "os/random.hpp"
#include "os/sockets.hpp"
#include "os/text.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {
namespace {

using TorchFlags = std::vector<Flag<TorchrunLine>>;

constexpr auto kRefusedOfTorch = std::to_array<Refusal>(
    {{"TORCHELASTIC_ENABLE_FILE_TIMER", "--stall-timeout ends a rank that stops making progress"},
     {"TORCH_WORKER_SERVER_SOCKET", "rankrun-info shows what the ranks are doing"}});

void read_own_variables(TorchrunLine& line, const os::Environment& environment) {
    constexpr const char* kTimeout = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";
    if (const auto timeout = environment.get(kTimeout))
        line.options.timeouts.grace = parse_duration(kTimeout, *timeout);
    line.options.output.tag_template = environment.text("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE");
    for (const auto& [name, advice] : kRefusedOfTorch) {
        if (!os::matches(environment.text(name), {"", "0"})) cannot_honour(name, advice);
    }
}

void note_typed(Options& options, const std::string& names) {
    for (const std::string& name : os::split(names, ',')) options.typed_names.insert(FlagWord(name).name);
}

// Reads flags from the environment: PET_NPROC_PER_NODE stands for --nproc-per-node, and so on.
void read_variables(TorchrunLine& line, const TorchFlags& flags, const os::Environment& environment) {
    for (const auto& [name, value] : environment.entries()) {
        if (!name.starts_with("PET_")) continue;
        std::string lower = name.substr(4);
        std::transform(lower.begin(), lower.end(), lower.begin(),
                       [](unsigned char letter) { return std::tolower(letter); });
        for (const Flag<TorchrunLine>& flag : flags) {
            if (flag.read == nullptr || lower.size() <= 1 || !FlagWord(lower).is_among(flag.names)) continue;
            if (*flag.values == '\0' && value == "0") continue;
            note_typed(line.options, flag.names);
            flag.read(line, {name, value, flag.values}, "");
        }
    }
}

// As in Python's argparse, a prefix of a flag's name is accepted if it matches only one flag.
const Flag<TorchrunLine>* find_flag(const FlagWord& word, const TorchFlags& flags) {
    std::vector<const Flag<TorchrunLine>*> starting;
    for (const Flag<TorchrunLine>& flag : flags) {
        if (word.is_among(flag.names)) return &flag;
        for (const std::string& name : os::split(flag.names, ',')) {
            if (word.typed.starts_with("--") && FlagWord(name).name.starts_with(word.name))
                starting.push_back(&flag);
        }
    }
    return starting.size() == 1 ? starting[0] : nullptr;
}

void read_flags(TorchrunLine& line, Arguments& argv, const TorchFlags& flags) {
    while (!argv.done() && argv.peek().size() > 1 && argv.peek().starts_with('-')) {
        std::string typed = argv.take();
        if (typed == "--") return;
        if (os::matches(typed, {"-r*", "-t*"}) && typed.size() > 2 && typed[2] != '=') typed.insert(2, "=");
        const FlagWord word(typed);
        const Flag<TorchrunLine>* const flag = find_flag(word, flags);
        note_typed(line.options, flag != nullptr ? flag->names : word.name);
        if (flag != nullptr) {
            apply_flag(*flag, word, argv, line);
        } else {
            read_other_flag(word, argv, line.options, torchrun_refusals(), {flags.begin(), flags.end()});
        }
    }
}

// Returns the Python to run. PATH is searched, because activating an environment puts its Python first there.
std::string python_in(const os::Environment& environment) {
    if (const auto chosen = environment.get("PYTHON_EXEC")) return *chosen;
    try {
        return Program({"python3"}, environment).path();
    } catch (const ExitError&) {
        return "python";
    }
}

os::Endpoint endpoint_in(const std::string& text, int usual_port) {
    const bool has_port = text.rfind(':') != std::string::npos && !text.ends_with(']');
    if (text.ends_with(":0")) return {without_brackets(text.substr(0, text.size() - 2)), 0};
    return os::Endpoint::parse(
        has_port ? text : fmt::format("{}:{}", text.empty() ? "localhost" : text, usual_port));
}

void name_the_job(TorchrunLine& line) {
    Options& options = line.options;
    const LogFiles& logs = options.output.logs;
    options.variables.fixed.push_back({"ROLE_NAME", logs.role});
    if (!logs.run_id.empty()) options.variables.fixed.push_back({"TORCHELASTIC_RUN_ID", logs.run_id});
    if (logs.run_id != "none") options.rendezvous.job_name = logs.run_id;
    options.rendezvous.agreed_options = fmt::format(
        "--rdzv-id {} and --nnodes {}:{}{}", logs.run_id, options.node_rules.least.value_or(line.most_nodes),
        line.most_nodes, options.rendezvous.node_rank ? "" : " with c10d");
    options.rendezvous.ignores_interpreter = !line.no_python;  // each node finds its own Python
    options.node_rules.restarts_to_grow = options.is_open();
}

void resolve_rendezvous(TorchrunLine& line) {
    constexpr int kStaticPort = 29500, kC10dPort = 29400;
    Options& options = line.options;
    EnvironmentOptions& variables = options.variables;
    std::string& address = options.rendezvous.endpoint;
    const bool alone = line.most_nodes == 1;
    if (line.standalone && !alone) throw Error("--standalone is for one node, but --nnodes asks for more");
    if (line.standalone ||
        (alone && line.backend == "static" && line.endpoint.empty() && !line.master_port)) {
        variables.master_host = "localhost";
        options.output.logs.run_id.clear();
    } else if (line.backend == "static") {
        if (options.is_open()) throw Error("a range in --nnodes needs --rdzv-backend c10d");
        const os::Endpoint master =
            line.endpoint.empty()
                ? os::Endpoint{line.master_host,
                               static_cast<std::uint16_t>(line.master_port.value_or(kStaticPort))}
                : endpoint_in(line.endpoint, kStaticPort);
        if (line.node_rank >= line.most_nodes)
            throw Error(
                fmt::format("--node-rank counts from 0, so it must be below --nnodes {}", line.most_nodes));
        variables.master_host = master.host;
        if (master.port != 0) variables.fixed.push_back({"MASTER_PORT", std::to_string(master.port)});
        if (!alone) address = master.text();
        if (!alone) options.rendezvous.node_rank = line.node_rank;
    } else {
        const os::Endpoint endpoint = endpoint_in(line.endpoint, kC10dPort);
        variables.master_host = alone && line.local_address.empty() ? "localhost"
                                : alone                             ? line.local_address
                                                                    : endpoint.host;
        if (!alone) address = endpoint.text();
    }
    if (address.ends_with(":0")) throw Error("several nodes cannot meet on port 0; name a port");
    if (alone) options.rendezvous.backend = "local";
    if (!alone) options.node_rules.most = line.most_nodes;
}

}  // namespace

std::vector<Coverage> torchrun_coverage() {
    return {coverage_of("Flags of torchrun", torchrun_flags(), torchrun_refusals()),
            {"Variables of torchrun",
             "PET_*,USE_LIBUV,PYTHON_EXEC,OMP_NUM_THREADS,CUDA_VISIBLE_DEVICES,"
             "TORCH_NCCL_ASYNC_ERROR_HANDLING,TORCH_ELASTIC_SHUTDOWN_TIMEOUT,"
             "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE,TORCH_DISABLE_SHARE_RDZV_TCP_STORE",
             "TORCHELASTIC_ERROR_FILE,TORCHELASTIC_RUN_ID,TORCHELASTIC_SIGNALS_TO_HANDLE,"
             "TORCHELASTIC_TIMER_FILE,TORCHELASTIC_HEALTH_CHECK_PORT,LOGLEVEL,"
             "TORCH_ELASTIC_WORKER_IDENTICAL",
             kRefusedOfTorch}};
}

std::string torchrun_help() {
    const TorchFlags flags = torchrun_flags();
    return help_of(
        "Runs a command line of torchrun's. A flag may have _ for -, and PET_FLAG in the environment sets it "
        "too.\n"
        "Usage: rankrun-torchrun [options] SCRIPT [ARGS...]",
        {flags.begin(), flags.end()});
}

Options parse_torchrun(const std::vector<std::string>& arguments, const os::Environment& environment) {
    TorchrunLine line;
    Options& options = line.options;
    options.variables.threads = EnvironmentOptions::Threads::one_if_several_ranks;
    // Under `srun torchrun`, Slurm's variables keep describing the node's single task.
    options.variables.describes_ranks = false;
    options.placement.visibility = GpuVisibility::all;
    options.placement.leaves_gpus_visible = true;
    options.layout.ranks = 1;
    options.timeouts.grace = std::chrono::seconds(30);
    options.timeouts.startup = std::chrono::minutes(10);
    options.node_rules.last_call = std::chrono::seconds(30);
    options.output.logs.run_id = "none";
    options.output.logs.folder =
        environment.get("TMPDIR").value_or("/tmp") + "/torchelastic_" + os::random_hex(12);

    const TorchFlags flags = torchrun_flags();
    Arguments argv(arguments);
    if (environment.has(kOptionsVariable)) {
        TorchrunLine typed;
        Arguments again(arguments);
        read_variables(typed, flags, environment);
        read_flags(typed, again, flags);
        typed.options.typed_names.insert("nnodes");  // which is 1 unless the line says otherwise
        if (!typed.options.help && !typed.options.version)
            apply_defaults_to_dialect(options, typed.options.typed_names, environment);
    }
    read_own_variables(line, environment);
    read_variables(line, flags, environment);
    read_flags(line, argv, flags);
    if (options.help || options.version) {
        options.answer = options.help ? torchrun_help() : version_text();
        return options;
    }
    if (line.no_python && line.module) throw Error("--no-python and --module cannot go together");
    if (!options.layout.hosts.empty() && line.most_nodes > 1)
        throw Error("a list of hosts is in place of --nnodes; give one of them");
    std::vector<std::string>& command = options.apps[0].command;
    if (!line.no_python && !argv.done()) command = {python_in(environment), "-u"};
    if (line.module && !argv.done()) command.emplace_back("-m");
    while (!argv.done()) command.push_back(argv.take());

    const auto has_dollar = [](const std::string& word) { return word.find('$') != std::string::npos; };
    options.program.fills_local_rank = std::ranges::any_of(command, has_dollar);
    // Another Python may be a wrapper, such as a profiler, and another program may not be Python at all.
    if (!line.no_python && !command.empty() && !environment.has("PYTHON_EXEC") &&
        environment.text("TORCH_DISABLE_SHARE_RDZV_TCP_STORE") != "1")
        options.variables.store_python = command[0];

    resolve_rendezvous(line);
    name_the_job(line);
    if (!options.layout.hosts.empty()) options.variables.master_host.clear();
    if (line.max_restarts > 0 || (options.is_open() && options.failure.action == OnFailure::abort)) {
        options.failure.action = OnFailure::restart;
        options.failure.max_failures = line.max_restarts;
    }
    finish_dialect(options);
    return options;
}

}  // namespace rankrun::launcher
