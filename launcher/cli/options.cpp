// CLI11 reads the options. The program's own arguments are split off first and never reach it, since it would
// interpret some of them.
#include "cli/options.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "cli/app_file.hpp"
#include "cli/consistency.hpp"
#include "cli/help.hpp"
#include "cli/option_table.hpp"
#include "cli/suggestions.hpp"
#include "info/version.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void declare(CLI::App& app, const OptionGroup& group, const OptionRow& row, Options& options) {
    const auto read = [&group, &row, &options](const std::string& text) {
        const std::string names = row.names;
        options.needs_agent |= group.needs_agent;
        row.read(options, {names.substr(0, names.find(',')), text, row.value});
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
                                 advice.empty() ? "see rankrun --help all" : advice));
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

// Leaves rankrun's own words in `words`, and the rest in `command`. An app file is read here, so that other
// nodes need not have it.
void split_arguments(const CLI::App& app, const std::vector<std::string>& arguments, Options& options) {
    auto next = arguments.begin();
    while (next != arguments.end() && next->size() > 1 && next->front() == '-') {
        const std::string& typed = *next++;
        if (typed == "--") break;
        options.words.push_back(typed == "-np" || typed == "--np" ? "--total" : typed);
        const bool awaits = awaits_value(app, options.words.back());
        if (awaits && next == arguments.end()) throw Error(typed + " needs a value; see rankrun --help all");
        if (typed.substr(0, typed.find('=')) == "--app-file") {
            options.words.pop_back();
            for (const std::string& line :
                 read_app_file(awaits ? *next++ : typed.substr(typed.find('=') + 1)))
                options.words.insert(options.words.end(), {"--app-line", line});
        } else if (awaits) {
            options.words.push_back(*next++);
        }
    }
    options.command.assign(next, arguments.end());
}

void complete_spec(Options& options) {
    options.apps = {static_cast<const App&>(options)};
    if (!options.listed.empty()) combine_apps(options);
    if (std::string notice = notice_on_colon(options.command); !notice.empty())
        options.notices.push_back(std::move(notice));
    std::vector<std::string>& words = options.words;
    if (options.dry_run)
        std::erase_if(words, [](const std::string& word) { return word == "--dry-run" || word == "--json"; });
    words.emplace_back("--");
    words.insert(words.end(), options.command.begin(), options.command.end());
    if (!options.hosts.empty()) words.clear();  // the nodes need not have the host file
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
    Options options;
    CLI::App app("", "rankrun");
    app.set_help_flag();
    const std::vector<OptionGroup> table = option_table();
    for (const OptionGroup& group : table) {
        for (const OptionRow& row : group.rows) declare(app, group, row, options);
    }

    split_arguments(app, arguments, options);
    try {
        app.parse(std::vector<std::string>(options.words.rbegin(), options.words.rend()));
    } catch (const CLI::ParseError& error) {
        throw Error(fmt::format("{}; see rankrun --help all", error.what()));
    }
    if (options.help || options.version) {
        options.answer =
            options.help ? help_text(options.command.empty() ? "" : options.command[0]) : version_text();
        return options;
    }
    options.dry_run |= !options.topology.empty();
    check_consistency(options);
    settle_implied(options);
    for (const char* const name : {"--max-failures", "--min-ranks"}) {
        if (app.count(name) > 0 && options.failure.action == OnFailure::abort)
            options.notices.push_back(fmt::format(
                "{} has no effect without --on-failure restart, shrink, respawn or continue", name));
    }
    if (options.bind_strict && options.bind_to == std::vector<std::string>{"none"})
        options.notices.emplace_back("--bind-strict has no effect with --bind-to none");
    complete_spec(options);
    check_words(options);
    // A restart that has lost a node would leave the last apps short.
    if (options.apps.size() > 1 && options.failure.action == OnFailure::restart &&
        app.count("--min-ranks") == 0)
        options.failure.min_ranks = *options.total;
    return options;
}

}  // namespace rankrun::launcher
