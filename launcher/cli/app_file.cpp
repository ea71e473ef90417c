#include "cli/app_file.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <filesystem>

#include "cli/option_table.hpp"
#include "cli/text_file.hpp"
#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void apply_option(App& app, const Given& given) {
    if (os::matches(given.option, {"-n", "-np", "--np", "--total"})) {
        app.size = given.count(1, kMaxRanks);
    } else if (given.option == "-x" || given.option == "--set-env") {
        app.settings.push_back(given.setting());
    } else if (given.option == "--gpus-per-rank") {
        app.rank_gpus = given.count(0, kMaxGpusPerRank);
        app.counts_gpus = true;
    } else {
        app.rank_cores = given.count(1, kMaxCoresPerRank);
    }
}

// Resolves a per-rank count of GPUs or cores. If all apps agree on it, it becomes the job's count. Otherwise
// every app gets its own.
void settle(std::vector<App>& apps, std::optional<int> App::*own, std::optional<int>& jobs, int usual) {
    if (std::ranges::none_of(apps, [own](const App& app) { return (app.*own).has_value(); })) return;
    for (App& app : apps) app.*own = (app.*own).value_or(jobs.value_or(usual));
    const int first = *(apps[0].*own);
    const bool agree =
        first > 0 && std::ranges::all_of(apps, [&](const App& app) { return app.*own == first; });
    jobs = agree ? std::optional(first) : std::nullopt;
    for (App& app : apps) app.*own = agree ? std::nullopt : app.*own;
}

}  // namespace

App parse_app(const std::string& line) {
    const std::vector<std::string> words = split_words(line);
    App app{.size = 1};
    auto next = words.begin();
    while (next != words.end() && next->starts_with('-')) {
        const std::string& word = *next++;
        if (word == "--") break;
        if (word == "--wait-for-port" || word == "--service") {
            app.is_service |= word == "--service";
            app.awaits_port |= word == "--wait-for-port";
            continue;
        }
        const bool is_long = word.starts_with("--") || word == "-np";
        const std::size_t end =
            is_long ? std::min(word.find('='), word.size()) : std::min<std::size_t>(2, word.size());
        const std::string option = word.substr(0, end);
        if (!os::matches(option, {"-n", "-np", "--np", "--total", "-x", "--set-env", "--gpus-per-rank",
                                  "--cpus-per-rank"})) {
            throw Error(
                fmt::format("an app takes -n, -x, --gpus-per-rank, --cpus-per-rank, --wait-for-port and "
                            "--service, not {}; "
                            "other options go on the command line",
                            word));
        }
        if (end == word.size() && next == words.end()) throw Error(option + " needs a value");
        apply_option(app, {option, end == word.size() ? *next++ : word.substr(end + (is_long ? 1 : 0))});
    }
    app.command.assign(next, words.end());
    if (app.command.empty()) throw Error("no program is named");
    return app;
}

std::vector<std::string> read_app_file(const std::string& path) {
    std::vector<std::string> lines;
    for_each_line(read_text_file(path, "app file"), path, has_shell_comment,
                  [&lines](const std::string& line) {
                      if (split_words(line).empty()) return;
                      parse_app(line);
                      lines.push_back(line);
                  });
    if (lines.empty()) throw Error(path + " names no program; an app file has a line for each");
    return lines;
}

void combine_apps(Options& options) {
    if (!options.command.empty())
        throw Error(fmt::format("the apps are named already, so '{}' cannot follow; give it a line too",
                                options.command[0]));
    if (options.layout.counts_ranks())
        throw Error("each app's line counts its ranks with -n, so the command line cannot");
    if (std::ranges::all_of(options.listed, &App::is_service))
        throw Error(
            "every app is a --service, so nothing would end the job; leave it off the app that does the "
            "work");
    options.apps = std::move(options.listed);
    long long total = 0;
    for (App& app : options.apps) {
        app.settings.insert(app.settings.begin(), options.settings.begin(), options.settings.end());
        total += app.size;
        if (app.rank_gpus && options.placement.all_gpus_per_rank)
            throw Error("--gpus-per-rank all cannot go with apps that have a number of their own");
    }
    if (total > kMaxRanks)
        throw Error(fmt::format("the apps have {} ranks, and a job at most {}", total, kMaxRanks));
    options.layout.total = static_cast<int>(total);
    const bool names_stdin = options.typed_names.contains("stdin") || options.start.has_default("--stdin");
    if (options.program.stdin_rank == 0 && !names_stdin && !options.program.debug_rank)
        options.program.stdin_rank = first_client_rank(options.apps);
    settle(options.apps, &App::rank_gpus, options.placement.gpus_per_rank, 1);
    settle(options.apps, &App::rank_cores, options.placement.cpus_per_rank, 0);
}

std::string notice_on_colon(const std::vector<std::string>& command) {
    for (std::size_t i = 1; i + 1 < command.size(); ++i) {
        if (command[i] != ":") continue;
        const std::string& next = command[i + 1];
        const bool counts = os::matches(next, {"-n", "-np", "--np", "--n"}) && i + 3 < command.size() &&
                            os::parse_integer(command[i + 2]);
        std::error_code ignored;
        const bool runs = next.starts_with("./") && ::access(next.c_str(), X_OK) == 0 &&
                          std::filesystem::is_regular_file(next, ignored);
        if (counts || runs) {
            return fmt::format(
                "only {} runs, with the ':' and all after it as its arguments; --app-file runs "
                "several programs in one job",
                command[0]);
        }
    }
    return "";
}

}  // namespace rankrun::launcher
