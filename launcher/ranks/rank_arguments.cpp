#include "ranks/rank_arguments.hpp"

#include <fmt/core.h>

#include "job/placeholders.hpp"
#include "ranks/placer.hpp"

namespace rankrun::launcher {

std::string RankArguments::value_of(std::string_view name) const {
    if (name == "rank") return std::to_string(rank);
    if (name == "local_rank") return std::to_string(local_rank());
    if (name == "nranks") return std::to_string(world_size);
    if (name == "host") return node.host;
    if (name == "attempt") return std::to_string(launch.attempt);
    if (name == "gpu") return gpu_text(plan);
    if (name == "nic") return plan.nics.empty() ? "" : plan.nics[0].substr(0, plan.nics[0].find(':'));
    if (name == "numa") return plan.numa.text();
    if (launch.job_id.empty()) return fmt::format("{{{}}}", name);
    if (name == "job") return launch.job_id;
    return name == "host0" ? launch.endpoints.master_host : std::to_string(launch.endpoints.free_port);
}

std::string RankArguments::filled(std::string_view text) const {
    return fill_placeholders(text, [this](std::string_view name) { return value_of(name); });
}

std::vector<std::string> RankArguments::command(const App& app) const {
    std::vector<std::string> words;
    if (options.wraps({launch.job, rank})) {
        for (const std::string& word : options.wrap) words.push_back(filled(word));
    }
    for (const std::string& word : app.command) {
        words.push_back(expands() ? filled(word) : word);
        if (fills_local_rank() && &word != &app.command.front())
            words.back() = fill_template(words.back(), {{"local_rank", std::to_string(local_rank())}});
    }
    return words;
}

App RankArguments::own_app(const App& app, const Program& plain) const {
    App own{.command = command(app), .folder = app.folder};
    // Give the wrapper the program's full path, because it would not search the app's folder.
    if (options.wraps({launch.job, rank}) && !plain.folder().empty())
        own.command.at(options.wrap.size()) = plain.path();
    return own;
}

std::vector<std::string> RankArguments::warnings(const App& app) const {
    std::vector<std::string> texts =
        options.wraps({launch.job, rank}) ? options.wrap : std::vector<std::string>();
    if (expands()) std::ranges::move(app.texts(), std::back_inserter(texts));
    std::vector<std::string> lines;
    for (const auto& [name, thing] : {std::pair{"gpu", "GPU"}, {"nic", "active fabric port"}}) {
        const auto uses = [placeholder = name](const std::string& text) {
            return has_placeholder(text, {placeholder});
        };
        if (std::ranges::any_of(texts, uses) && value_of(name).empty())
            lines.push_back(fmt::format("{{{}}} is left empty for ranks that have no {}", name, thing));
    }
    return lines;
}

Program find_program(const ProgramOptions& options, const App& app, const os::Environment& user) {
    try {
        return Program::of_app(app, user);
    } catch (const ExitError&) {
        if (options.wrap.empty() && !(options.expands && has_placeholder(app.command.at(0), {"*"}))) throw;
        return Program::unfound(app.command);
    }
}

}  // namespace rankrun::launcher
