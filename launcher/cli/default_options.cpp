#include "cli/default_options.hpp"

#include <fmt/core.h>

#include "cli/dialect.hpp"
#include "cli/shown_options.hpp"
#include "cli/text_file.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "start/slurm/srun_arguments.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {
namespace {

// Any of the options `typed` on the line displaces all of the `defaults`. Some are mpirun's or torchrun's,
// and some stand for the line's surroundings.
struct Displacement {
    const char *typed, *defaults;
    const char* value = nullptr;  ///< if set, only a default with this value is displaced
};
constexpr const char* kSizedByLine = "sized-by-line";
constexpr const char* kInAllocation = "in-allocation";
constexpr const char* kUnderSrun = "under-srun";
constexpr const char* kRankIsTask = "rank-is-task";
constexpr const char* kCounts = "n,total";
constexpr const char* kHosts = "hosts,hostfile";
constexpr const char* kBackends = "backend,slurm,file-backend";
constexpr auto kDisplacements = std::to_array<Displacement>({
    {kSizedByLine, "n,total,nodes,hosts,hostfile,spare-nodes"},
    {kInAllocation, "nodes,hosts,hostfile"},
    {kInAllocation, "backend", "local"},
    // A task cannot see srun's --output and --input.
    {kUnderSrun, "output-ranks,fold-output,stdin"},
    {kRankIsTask, "gpus,gpus-per-rank,cpus-per-rank,cpu-list"},
    {"H,hosts,hostfile", "nodes"},
    {kDropIn, "gpu-visibility"},
    {"nodes,total,H,hosts,hostfile", "spare-nodes"},
    {"nnodes", "min-ranks"},
    {"n,total,app-line", kCounts},
    {"H,hosts,host,hostfile,machinefile,machine,f,node-rank,nnodes", kHosts},
    {"backend,slurm,file-backend,coord-addr,node-rank", kBackends},
    {"backend,slurm,file-backend,d,coord-dir", "coord-addr"},
    {"coord-addr", "coord-dir"},
    {"cpu-list,cpu-set", "cpus-per-rank,map-by,bind-to"},
    {"cpus-per-rank,map-by,bind-to,bindto,binding,numa-binding", "cpu-list"},
    {"bindto,binding,numa-binding", "bind-to"},
    {"cpus-per-rank,cpus-per-proc", "bind-to", "none"},
    {"v,verbose", "quiet"},
    {"q,quiet", "verbose"},
    {"wrap", "wrap-ranks"},
    {"debug", "stdin"},
    {"each-pair,each-node",
     "n,total,gpus,gpus-per-rank,on-failure,min-ranks,spare-nodes,requeue-on,output-ranks"},
    {"local-ranks-filter", "output-ranks"},
    {"H,hosts,host", "exclude"},
    {"passthrough", "n,total,backend,file-backend,coord-dir,coord-addr,interface,no-cleanup"},
    {"metric", "lower-is-better"},
    {"max-restarts,disable-recovery", "on-failure,max-failures"},
});

bool is_any_of(const OptionRow& row, const char* names) {
    return std::ranges::any_of(os::split(row.names, ','),
                               [names](const std::string& name) { return FlagWord(name).is_among(names); });
}

bool is_displaced(const TypedOption& option, const std::set<std::string>& typed_names) {
    const bool adds_up = is_any_of(*option.row, "set-env,exclude,srun-arg");
    if (option.group->manages_job && typed_names.contains("passthrough")) return true;
    for (const std::string& name : typed_names) {
        if (!adds_up && is_any_of(*option.row, name.c_str())) return true;
        for (const auto& [typed, defaults, value] : kDisplacements) {
            if (value != nullptr && option.text != value) continue;
            if (FlagWord(name).is_among(typed) && is_any_of(*option.row, defaults)) return true;
        }
    }
    return false;
}

void refuse_choice_of_resources(const std::vector<TypedOption>& options) {
    std::vector<std::string> arguments;
    for (const TypedOption& option : options) {
        if (option.name() == "--srun-arg") arguments.push_back(option.text);
    }
    const SrunArguments given(arguments);
    if (given.has({"nodes", "nodelist", "nodefile", "exclude", "relative", "het-group"}))
        throw Error("a --srun-arg that chooses nodes goes on the command line; --exclude avoids a node");
    if (given.has({"ntasks", "ntasks-per-node", "gres", "gpus", "gpus-per-node", "gpus-per-task",
                   "gpus-per-socket"}))
        throw Error("a --srun-arg that counts tasks or GPUs goes on the command line");
}

std::vector<TypedOption> read_defaults(const std::string& text) {
    std::vector<std::string> words, rest;
    for_each_line(text, "its text", has_shell_comment, [&words](const std::string& line) {
        std::ranges::move(split_words(line), std::back_inserter(words));
    });
    std::vector<TypedOption> options = read_options(words, rest);
    if (!rest.empty())
        throw Error(rest[0].find("://") != std::string::npos
                        ? "a URL is no option; put quotes round a command and its arguments"
                        : fmt::format("'{}' is no option; the program goes on the command line", rest[0]));
    for (const TypedOption& option : options) {
        if (is_any_of(*option.row,
                      "app-line,help,version,node-rank,dry-run,json,topology,each-pair,each-node,debug"))
            throw Error(fmt::format("{} goes on the command line",
                                    option.name() == "--app-line" ? "an app" : option.name()));
    }
    refuse_choice_of_resources(options);
    return options;
}

std::set<std::string> with_surroundings(std::set<std::string> names, const os::Environment& environment) {
    if (names.contains(kDropIn)) names.insert(kSizedByLine);
    // srun's own line has given the job its size and its nodes. A shell under srun --pty is no such task.
    if (in_step(environment) && !environment.has("SLURM_PTY_PORT")) {
        if (!names.contains("n") && !names.contains("total") && !names.contains("app-line"))
            names.insert(kRankIsTask);
        names.insert({kSizedByLine, kUnderSrun, "H"});
    }
    if (environment.has("SLURM_JOB_ID")) names.insert(kInAllocation);
    return names;
}

bool take_back(Options& options, bool is_useless, const char* name, auto& field) {
    const auto is_it = [name](const TypedOption& each) { return each.name() == name; };
    if (!is_useless || std::erase_if(options.defaults, is_it) == 0) return false;
    field = {};
    return true;
}

}  // namespace

void apply_default_options(Options& options, const os::Environment& environment) {
    if (!environment.has(kOptionsVariable)) return;
    const std::set<std::string> typed_names = with_surroundings(options.typed_names, environment);
    const bool has_allocated_spares = environment.number("SLURM_JOB_NUM_NODES") > 1;
    try {
        for (const TypedOption& option : read_defaults(environment.text(kOptionsVariable))) {
            if (is_displaced(option, typed_names)) continue;
            option.row->read(options, option.given());
            note_gpu_option(FlagWord(option.name()), options);
            options.defaults.push_back(option);
        }
    } catch (const Error& error) {
        throw Error(fmt::format("in {}: {}", kOptionsVariable, error.what()));
    }
    options.start.excluded_by_default = options.start.excluded;
    take_back(options, !has_allocated_spares && options.layout.hosts.empty(), "--spare-nodes",
              options.node_rules.spares);
}

void settle_default_options(Options& options) {
    const bool restarts = options.failure.action == OnFailure::restart,
               replaces = restarts || options.failure.action == OnFailure::respawn;
    take_back(options, !restarts, "--failover", options.node_rules.failover);
    take_back(options, !restarts, "--drop-node-after", options.node_rules.drop_after);
    take_back(options, !restarts, "--restart-delay", options.failure.restart_delay);
    take_back(options, !replaces, "--warm-restart", options.failure.restarts_warm);
    take_back(options, !replaces && options.node_rules.check.empty(), "--spare-nodes",
              options.node_rules.spares);
    take_back(options, options.timeouts.job.count() == 0, "--stacks", options.timeouts.shows_stacks);
    take_back(options, !options.compare.is_wanted(), "--metric", options.compare.metric);
    take_back(options, !options.compare.is_wanted(), "--lower-is-better", options.compare.lower_is_better);

    // These yield to counts inside the line's values, such as those of -H a:4 or of an app.
    const auto has_slots = [](const Host& host) { return host.slots > 0; };
    const bool types_slots =
        std::ranges::any_of(options.layout.hosts, has_slots) &&
        (options.typed_names.contains("hosts") || options.typed_names.contains("hostfile"));
    if (take_back(options, types_slots, "-n", options.layout.ranks)) options.layout.rank_per_gpu = false;
    take_back(options, types_slots, "--total", options.layout.total);
    if (take_back(options, options.layout.rank_per_gpu && options.typed_names.contains("n"),
                  "--gpus-per-rank", options.placement.gpus_per_rank))
        options.placement.all_gpus_per_rank = false;
    const bool types_cores =
        std::ranges::any_of(options.listed, [](const App& app) { return app.rank_cores > 0; });
    take_back(options, types_cores, "--cpu-list", options.placement.cpu_lists);
    take_back(options, types_cores && options.placement.bind_to == std::vector<std::string>{"none"},
              "--bind-to", options.placement.bind_to);

    // A team may want its paths filled in, but only the line knows what the braces in its command mean.
    if (std::ranges::count(options.defaults, "--expand", &TypedOption::name) > 0)
        options.program.expands = false;

    // The line's --exclude has added to the end of the list.
    StartOptions& start = options.start;
    const std::vector typed(start.excluded.begin() + std::ssize(start.excluded_by_default),
                            start.excluded.end());
    for (const std::string& host : typed) std::erase(start.excluded_by_default, host);

    std::vector<std::string> words;
    for (const TypedOption& option : options.defaults) {
        words.push_back(option.name());
        if (*option.row->value != '\0') words.push_back(option.text);
    }
    start.shown_defaults = without_secrets(words, options);
    options.failure.min_ranks_is_default = start.has_default("--min-ranks");
}

}  // namespace rankrun::launcher
