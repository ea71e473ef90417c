// CLI11 reads the options. The program's own arguments are split off first and never reach it, since it would
// interpret some of them.
#include "options/options.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "options/consistency.hpp"
#include "options/suggestions.hpp"
#include "options/version.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kExamples =
    R"(Durations are written 500ms, 30s, 1h30m, 2d or as in Slurm, 1:30:00; a bare number is seconds.

Examples:
  rankrun ./app                            one rank per GPU
  rankrun -n 2 -g 4,5 ./app                two ranks, on GPUs 4 and 5
  rankrun --dry-run                        show who would get which GPU and cores
  salloc -N2 --gpus=8 rankrun ./app        one job on two Slurm nodes
  rankrun --on-failure restart ./app       start again when a rank dies

'man rankrun' has the rest, and 'rankrun-info doctor' checks this machine.)";

// Declares options in groups. Values are taken as text and converted here, so that errors share one form.
class Declarations {
public:
    using Reader = std::function<void(const std::string& option, const std::string& text)>;

    Declarations(CLI::App& app, Options& options) : app_(app), options_(options) {}

    void group(std::string name, bool needs_agent) {
        group_ = std::move(name);
        needs_agent_ = needs_agent;
    }

    void flag(const std::string& names, const std::string& help, std::function<void()> set) {
        app_.add_flag_callback(
                names,
                [this, set = std::move(set), agent = needs_agent_] {
                    options_.needs_agent |= agent;
                    set();
                },
                help)
            ->disable_flag_override()
            ->group(group_);
    }
    void flag(const std::string& names, const std::string& help, bool& target) {
        flag(names, help, [&target] { target = true; });
    }

    void value(const std::string& names, const std::string& type, const std::string& help, Reader read) {
        const std::string option = names.substr(0, names.find(','));
        const auto read_all = [this, option, read = std::move(read),
                               agent = needs_agent_](const auto& texts) {
            options_.needs_agent |= agent;
            for (const std::string& text : texts) read(option, text);
            return true;
        };
        app_.add_option(names, CLI::callback_t(read_all), help)->take_all()->type_name(type)->group(group_);
    }
    void text(const std::string& names, const std::string& type, const std::string& help,
              std::string& target) {
        value(names, type, help, [&target](const std::string& option, const std::string& given) {
            if (given.empty()) throw Error(option + " was given an empty value");
            target = given;
        });
    }
    template <class Count>
    void count(const std::string& names, const std::string& help, Count& target, int least, int most) {
        value(names, "N", help, [&target, least, most](const std::string& option, const std::string& given) {
            target = parse_count(option, given, least, most);
        });
    }
    void duration(const std::string& name, const std::string& help, Duration& target) {
        value(name, "TIME", help, [&target](const std::string& option, const std::string& given) {
            target = parse_duration(option, given);
        });
    }
    /// `choices` are separated by bars; `choose` gets the word and its place among them.
    void choice(const std::string& name, const std::string& choices, const std::string& help,
                std::function<void(const std::string&, int)> choose) {
        value(name, choices, help,
              [choices, choose = std::move(choose)](const auto& option, const auto& given) {
                  const std::vector<std::string> words = CLI::detail::split(choices, '|');
                  const auto found = std::find(words.begin(), words.end(), given);
                  if (found == words.end())
                      throw Error(fmt::format("{} takes {}, not '{}'", option, choices, given));
                  choose(given, static_cast<int>(found - words.begin()));
              });
    }

private:
    CLI::App& app_;
    Options& options_;
    std::string group_;
    bool needs_agent_ = false;
};

void declare_ranks(Declarations& add, Options& options) {
    add.group("Ranks", false);
    add.value("-n", "N|gpu", "Ranks per launcher (default: one per usable GPU, else 1)",
              [&options](const std::string& option, const std::string& text) {
                  options.rank_per_gpu = text == "gpu";
                  options.ranks.reset();
                  if (text != "gpu") options.ranks = parse_count(option, text, 1, kMostRanksPerLauncher);
              });
    add.count("--total", "Ranks in the whole job; -np N means the same", options.total, 1, kMostRanks);
    add.count("-N,--nodes", "Nodes to use", options.nodes, 1, kMostLaunchers);
    add.count("--node-rank", "This launcher's place among the -N that you start yourself", options.node_rank,
              0, kMostLaunchers - 1);
    add.value("-x,--set-env", "VAR[=VALUE]", "Set a variable for every rank; repeatable",
              [&options](const std::string& option, const std::string& text) {
                  const auto equals = text.find('=');
                  if (equals == 0 || text.empty()) {
                      throw Error(fmt::format("{} takes VAR or VAR=VALUE, not '{}'", option, text));
                  }
                  Setting& setting = options.settings.emplace_back(Setting{text.substr(0, equals), {}});
                  if (equals != std::string::npos) setting.value = text.substr(equals + 1);
              });
}

void declare_placement(Declarations& add, Options& options) {
    add.group("Placement", false);
    add.value("-g,--gpus", "LIST", "GPUs to use: nvidia-smi indices, ranges or UUIDs",
              [&options](const std::string&, const std::string& text) { options.gpus = text; });
    add.count("--gpus-per-rank", "GPUs for each rank (default: 1)", options.gpus_per_rank, 1, 1024);
    add.count("--cpus-per-rank", "Whole cores for each rank (default: an even share)", options.cpus_per_rank,
              1, 65536);
    add.choice("--gpu-visibility", "own|all", "Which GPUs a rank sees (default: own)",
               [&options](const std::string& word, int) { options.all_gpus_visible = word == "all"; });
    add.choice("--bind-to", "cpu|memory|network|all|none",
               "What to bind; repeatable (default: cores, and near memory preferred)",
               [&options](const std::string& word, int) { options.bind_to.push_back(word); });
    add.flag("--bind-strict", "Make a refused binding an error", options.bind_strict);
    add.flag("--dry-run", "Print this node's plan and start nothing", options.dry_run);
    add.flag("--json", "Print that plan as JSON", options.json);
    add.text("--topology", "FILE", "Print the plan for the machine in an hwloc XML file", options.topology);
}

void declare_coordination(Declarations& add, Options& options) {
    const auto choose = [&options](const std::string& backend) {
        if (options.backend != "auto" && options.backend != backend) {
            throw Error(fmt::format("the backends {} and {} were both asked for; choose one", options.backend,
                                    backend));
        }
        options.backend = backend;
    };
    add.group("Across nodes", false);
    add.choice("--backend", "auto|local|pmix|slurm|file|env",
               "How launchers find each other; local ignores Slurm",
               [choose](const std::string& word, int) { choose(word); });
    add.flag("--slurm", "The same as --backend slurm", [choose] { choose("slurm"); });
    add.flag("--file-backend", "The same as --backend file", [choose] { choose("file"); });
    add.text("-d,--coord-dir", "DIR", "A folder that all nodes share, for the file backend",
             options.coord_dir);
    add.flag("--no-cleanup", "Keep the coordination files", options.keep_files);
    add.text("--coord-addr", "HOST:PORT", "Node 0's address, for the env backend", options.coord_address);
    add.text("--interface", "NAME", "The network interface between launchers", options.interface);
    add.value(
        "--srun-arg", "ARG", "Pass this to the srun that rankrun starts; repeatable",
        [&options](const std::string&, const std::string& text) { options.srun_arguments.push_back(text); });
    add.duration("--startup-timeout",
                 "How long launchers, and recovering ranks, wait for each other (default: 5m)",
                 options.startup_timeout);
}

void declare_supervision(Declarations& add, Options& options) {
    add.group("Input and output", true);
    add.value("--stdin", "RANK|none", "Who reads stdin (default: 0)",
              [&options](const std::string& option, const std::string& text) {
                  options.stdin_rank.reset();
                  if (text != "none")
                      options.stdin_rank = parse_count(option + ", if not none,", text, 0, kMostRanks - 1);
              });
    add.flag("--tag-output", "Put [RANK] before each line", options.tag_output);
    add.text("--output-dir", "DIR", "Also keep each rank's output in files there", options.output_dir);
    add.text("--report", "FILE", "Write the job's events as JSON Lines", options.report);

    add.group("Failure", true);
    add.duration("--timeout", "End the job after this long (default: never)", options.timeout);
    add.duration("--grace", "Time from SIGTERM to SIGKILL (default: 5s)", options.grace);
    add.choice("--on-failure", "abort|restart|shrink|respawn",
               "What a rank's failure leads to (default: abort)", [&options](const std::string&, int place) {
                   options.failure.action = static_cast<OnFailure>(place);
               });
    add.count("--max-failures", "Failures to tolerate (default: 3)", options.failure.max_failures, 0,
              1000000);
    add.count("--min-ranks", "Ranks that must remain (default: 1)", options.failure.min_ranks, 1, kMostRanks);
    add.duration("--hang-timeout", "A rank that uses the library fails if silent this long (default: off)",
                 options.hang_timeout);
    add.value("--save-signal", "SIG",
              "Send this to the survivors, and wait the grace, before ending a failed job",
              [&options](const std::string& option, const std::string& text) {
                  options.failure.save_signal = parse_signal(option, text);
              });
}

std::string advice_on(const CLI::App& app, const std::string& word) {
    std::vector<std::string> known;
    for (const CLI::Option* const option : app.get_options())
        known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
    return advice_on_option(word, known);
}

// Whether the option in `word` takes the next word as its value. Of bundled short options, the first that
// takes a value takes the rest of the word.
bool awaits_value(const CLI::App& app, const std::string& word) {
    const auto unknown = [&app, &word] {
        const std::string advice = advice_on(app, word);
        return Error(fmt::format("unknown option '{}'; {}", word.substr(0, word.find('=')),
                                 advice.empty() ? "see rankrun --help" : advice));
    };
    const auto takes_value = [&app, &unknown](const std::string& name) {
        const CLI::Option* const option = app.get_option_no_throw(name);
        if (option == nullptr) throw unknown();
        return option->get_items_expected_max() > 0;
    };
    if (word.starts_with("--")) {
        const auto equals = word.find('=');
        const bool takes = takes_value(word.substr(0, equals));
        if (equals == word.size() - 1) throw Error(word.substr(0, equals) + " was given an empty value");
        return takes && equals == std::string::npos;
    }
    if (word.size() > 2 && !advice_on(app, word).empty()) throw unknown();
    for (std::size_t i = 1; i < word.size(); ++i) {
        if (takes_value({'-', word[i]})) return i + 1 == word.size();
    }
    return false;
}

void split_arguments(const CLI::App& app, const std::vector<std::string>& arguments, Options& options) {
    auto next = arguments.begin();
    while (next != arguments.end() && next->size() > 1 && next->front() == '-') {
        const std::string& typed = *next++;
        if (typed == "--") break;
        options.own.push_back(typed == "-np" || typed == "--np" ? "--total" : typed);
        if (!awaits_value(app, options.own.back())) continue;
        if (next == arguments.end()) throw Error(typed + " needs a value; see rankrun --help");
        options.own.push_back(*next++);
    }
    options.command.assign(next, arguments.end());
}

std::string help_text(CLI::App& app) {
    const auto formatter = app.get_formatter();
    formatter->column_width(34);
    formatter->label("OPTIONS", "options] [--] PROGRAM [ARGS...");
    app.footer(kExamples);
    return app.help();
}

}  // namespace

std::string Options::setting(std::string_view name) const {
    std::string found;
    for (const Setting& candidate : settings) {
        if (candidate.name == name && candidate.value) found = *candidate.value;
    }
    return found;
}

Options parse_options(const std::vector<std::string>& arguments) {
    Options options;
    bool help = false;
    bool version = false;
    CLI::App app("Runs a program as many ranks, each bound to its GPU and the cores and memory near it.",
                 "rankrun");
    app.set_help_flag();
    Declarations add(app, options);
    declare_ranks(add, options);
    declare_placement(add, options);
    declare_coordination(add, options);
    declare_supervision(add, options);
    add.group("General", false);
    add.flag("-v,--verbose", "Say what is started, and where", options.verbose);
    add.flag("-q,--quiet", "Print no notices, only failures and errors", options.quiet);
    add.flag("--version", "Print the versions and features in use", version);
    add.flag("-h,--help", "Print this help", help);

    split_arguments(app, arguments, options);
    try {
        app.parse(std::vector<std::string>(options.own.rbegin(), options.own.rend()));
    } catch (const CLI::ParseError& error) {
        throw Error(fmt::format("{}; see rankrun --help", error.what()));
    }
    if (help || version) {
        options.answer = help ? help_text(app) : version_text();
        return options;
    }
    options.dry_run |= !options.topology.empty();
    check_consistency(options);
    for (const char* const name : {"--max-failures", "--min-ranks"}) {
        if (app.count(name) > 0 && options.failure.action == OnFailure::abort)
            options.notices.push_back(
                fmt::format("{} has no effect without --on-failure restart, shrink or respawn", name));
    }
    if (options.bind_strict && options.bind_to == std::vector<std::string>{"none"})
        options.notices.emplace_back("--bind-strict has no effect with --bind-to none");
    return options;
}

}  // namespace rankrun::launcher
