// CLI11 parses the options. The program's own arguments are split off first and never reach CLI11, because it
// would interpret some of them.
#include "cli/options.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <cstring>
#include <map>

#include "cli/app_file.hpp"
#include "cli/consistency.hpp"
#include "cli/default_options.hpp"
#include "cli/dialect.hpp"
#include "cli/help.hpp"
#include "cli/option_table.hpp"
#include "cli/suggestions.hpp"
#include "info/version.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

const std::vector<OptionGroup>& own_table() {
    static const std::vector<OptionGroup> table = option_table();
    return table;
}

void declare(CLI::App& app, const OptionGroup& group, const OptionRow& row, std::vector<TypedOption>& found) {
    const auto read = [&group, &row, &found](const std::string& text) {
        found.push_back({&group, &row, text});
    };
    const CLI::callback_t read_each = [read](const std::vector<std::string>& texts) {
        std::for_each(texts.begin(), texts.end(), read);
        return true;
    };
    const auto read_times = [read](std::int64_t times) {
        while (times-- > 0) read("");
    };
    if (*row.value == '\0') {
        app.add_flag_function(row.names, read_times)->disable_flag_override();
    } else {
        app.add_option(row.names, read_each)->take_all()->type_name(row.value);
    }
}

// Collects the options that were typed, so that only those are declared to CLI11. CLI11 compares each
// declared option with all the others.
class TypedOptions {
public:
    /// Records that an option was typed, and returns its row. Returns null if there is no such option.
    const OptionRow* note(std::string_view name) {
        for (const OptionGroup& group : table_) {
            for (const OptionRow& row : group.rows) {
                for (const std::string& each : os::split(row.names, ',')) {
                    if (each == name) return typed_.emplace(each, &row).first->second;
                }
            }
        }
        return nullptr;
    }

    std::string advice_on(const std::string& word) const {
        std::vector<std::string> known;
        for (const OptionGroup& group : table_) {
            for (const OptionRow& row : group.rows) {
                if (const char* const name = std::strstr(row.names, "--")) known.emplace_back(name + 2);
            }
        }
        return advice_on_option(word, known);
    }

    void declare_to(CLI::App& app, std::vector<TypedOption>& found) const {
        for (const OptionGroup& group : table_) {
            for (const OptionRow& row : group.rows) {
                if (std::ranges::any_of(typed_, [&](const auto& each) { return each.second == &row; }))
                    declare(app, group, row, found);
            }
        }
    }

private:
    const std::vector<OptionGroup>& table_ = own_table();
    std::map<std::string, const OptionRow*> typed_;
};

// Returns whether the option in `word` takes the next argument as its value. In a bundle of short options,
// the first one that takes a value consumes the rest of the bundle.
bool awaits_value(TypedOptions& known, const std::string& word) {
    const auto unknown = [&known, &word] {
        const std::string advice = known.advice_on(word);
        return Error(fmt::format("unknown option '{}'; {}", word.substr(0, word.find('=')),
                                 advice.empty() ? "see rankrun --help all" : advice));
    };
    const auto takes_value = [&known, &unknown](const std::string& name) {
        const OptionRow* const row = known.note(name);
        if (row == nullptr) throw unknown();
        return *row->value != '\0';
    };
    if (word.starts_with("--")) {
        const auto equals = word.find('=');
        const bool takes = takes_value(word.substr(0, equals));
        if (equals == word.size() - 1) throw Error(word.substr(0, equals) + " was given an empty value");
        return takes && equals == std::string::npos;
    }
    if (word.size() > 2 && !known.advice_on(word).empty()) throw unknown();
    for (std::size_t i = 1; i < word.size(); ++i) {
        if (takes_value({'-', word[i]})) return i + 1 == word.size();
    }
    return false;
}

// Returns rankrun's own arguments, and puts the others in `rest`. An --app-file is read here, and
// replaced by one --app-line for each of its lines.
std::vector<std::string> split_arguments(TypedOptions& known, const std::vector<std::string>& arguments,
                                         std::vector<std::string>& rest) {
    std::vector<std::string> words;
    auto next = arguments.begin();
    while (next != arguments.end() && next->size() > 1 && next->front() == '-') {
        const std::string& typed = *next++;
        if (typed == "--") break;
        words.push_back(typed == "-np" || typed == "--np" ? "--total" : typed);
        const bool awaits = awaits_value(known, words.back());
        if (awaits && next == arguments.end()) throw Error(typed + " needs a value; see rankrun --help all");
        if (typed.substr(0, typed.find('=')) == "--app-file") {
            words.pop_back();
            known.note("--app-line");
            for (const std::string& line :
                 read_app_file(awaits ? *next++ : typed.substr(typed.find('=') + 1)))
                words.insert(words.end(), {"--app-line", line});
        } else if (awaits) {
            words.push_back(*next++);
        }
    }
    rest.assign(next, arguments.end());
    return words;
}

void note_managing_option(Options& options, const std::vector<TypedOption>& typed) {
    const auto manages = [](const TypedOption& option) {
        return option.group->manages_job && (option.name() != "--notify" || !option.text.empty());
    };
    // These work for independent tasks too, and a team's default must change an srun line as little as it
    // can.
    const auto manages_as_default = [&manages](const TypedOption& option) {
        return manages(option) &&
               !os::matches(option.name(), {"--tag-output", "--timestamp-output", "--line-buffered",
                                            "--output-dir", "--backtrace", "--pmi-port", "--expand",
                                            "--grace", "--gpu-health", "--link-timeout", "--max-failures",
                                            "--no-restart-on", "--min-ranks", "--save-signal"});
    };
    StartOptions& start = options.start;
    if (const auto own = std::ranges::find_if(typed, manages); own != typed.end()) {
        start.managing_option = own->name();
    } else if (const auto given = std::ranges::find_if(options.defaults, manages_as_default);
               given != options.defaults.end()) {
        start.managing_option = fmt::format("{} in {}", given->name(), kOptionsVariable);
        start.is_managed_by_default = true;
    }
}

void complete_spec(Options& options) {
    options.apps = {static_cast<const App&>(options)};
    if (!options.listed.empty()) combine_apps(options);
    if (std::string notice = notice_on_colon(options.command); !notice.empty())
        options.start.notices.push_back(std::move(notice));
}

}  // namespace

std::string TypedOption::name() const {
    const std::string names = row->names;
    return names.substr(0, names.find(','));
}

Given TypedOption::given() const {
    return {name(), text, row->value};
}

std::vector<TypedOption> read_options(const std::vector<std::string>& arguments,
                                      std::vector<std::string>& rest) {
    TypedOptions typed;
    const std::vector<std::string> words = split_arguments(typed, arguments, rest);
    std::vector<TypedOption> found;
    CLI::App app("", "rankrun");
    app.set_help_flag();
    typed.declare_to(app, found);
    try {
        app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
    } catch (const CLI::ParseError& error) {
        throw Error(fmt::format("{}; see rankrun --help all", error.what()));
    }
    return found;
}

Options parse_options(const std::vector<std::string>& arguments, const os::Environment& environment) {
    Options options;
    const std::vector<TypedOption> typed = read_options(arguments, options.command);
    for (const TypedOption& option : typed) {
        for (const std::string& name : os::split(option.row->names, ','))
            options.typed_names.insert(FlagWord(name).name);
    }
    if (!options.typed_names.contains("help") && !options.typed_names.contains("version"))
        apply_default_options(options, environment);
    for (const TypedOption& option : typed) option.row->read(options, option.given());
    if (options.help || options.version) {
        options.answer =
            options.help ? help_text(options.command.empty() ? "" : options.command[0]) : version_text();
        return options;
    }
    settle_default_options(options);
    note_managing_option(options, typed);
    options.start.dry_run |= !options.placement.topology.empty();
    check_consistency(options);
    apply_implied(options);
    if (options.typed_names.contains("max-failures") && options.failure.action == OnFailure::abort)
        options.start.notices.emplace_back(
            "--max-failures has no effect without --on-failure restart, shrink, respawn or continue");
    if (options.typed_names.contains("min-ranks") && options.failure.action == OnFailure::abort &&
        options.node_rules.check.empty())
        options.start.notices.emplace_back(
            "--min-ranks has no effect once the ranks have started, without --on-failure restart, shrink, "
            "respawn or continue");
    if (options.placement.bind_strict && options.placement.bind_to == std::vector<std::string>{"none"})
        options.start.notices.emplace_back("--bind-strict has no effect with --bind-to none");
    complete_spec(options);
    check_arguments(options);
    return options;
}

}  // namespace rankrun::launcher
