#include "ranks/rank_words.hpp"

#include <fmt/core.h>

#include "job/placeholders.hpp"
#include "ranks/placer.hpp"

namespace rankrun::launcher {

std::string RankWords::value_of(std::string_view name) const {
    if (name == "rank") return std::to_string(rank);
    if (name == "local_rank") return std::to_string(seat.first_local + seat.index_of(rank));
    if (name == "nranks") return std::to_string(launch.layout.ranks);
    if (name == "host") return seat.host;
    if (name == "attempt") return std::to_string(launch.attempt);
    if (name == "gpu") return gpu_text(plan);
    if (name == "nic") return plan.nics.empty() ? "" : plan.nics[0].substr(0, plan.nics[0].find(':'));
    if (name == "numa") return plan.numa.text();
    if (spec.dry_run) return fmt::format("{{{}}}", name);
    if (name == "job") return launch.job_id;
    return name == "host0" ? launch.rendezvous.master_host : std::to_string(launch.rendezvous.free_port);
}

std::string RankWords::filled(std::string_view text) const {
    return fill_placeholders(text, [this](std::string_view name) { return value_of(name); });
}

std::vector<std::string> RankWords::command(const App& app) const {
    std::vector<std::string> words;
    if (spec.wraps({launch.job, rank})) {
        for (const std::string& word : spec.wrap) words.push_back(filled(word));
    }
    for (const std::string& word : app.command) words.push_back(expands() ? filled(word) : word);
    return words;
}

App RankWords::own_app(const App& app, const Program& plain) const {
    App own{.command = command(app), .folder = app.folder};
    // The wrapper would not look in the app's folder.
    if (spec.wraps({launch.job, rank}) && !plain.folder().empty())
        own.command.at(spec.wrap.size()) = plain.path();
    return own;
}

void RankWords::fill_settings(const App& app, os::Environment& environment,
                              const os::Environment& identity) const {
    if (!expands()) return;
    for (const Setting& setting : app.settings) {
        if (setting.value && !identity.has(setting.name))
            environment.set(setting.name, filled(*setting.value));
    }
}

std::vector<std::string> RankWords::warnings(const App& app) const {
    std::vector<std::string> texts = spec.wraps({launch.job, rank}) ? spec.wrap : std::vector<std::string>();
    if (expands()) {
        texts.insert(texts.end(), app.command.begin(), app.command.end());
        for (const Setting& setting : app.settings) texts.push_back(setting.value.value_or(""));
    }
    std::vector<std::string> lines;
    for (const auto& [name, thing] : {std::pair{"gpu", "GPU"}, {"nic", "active fabric port"}}) {
        const auto uses = [placeholder = name](const std::string& text) {
            return has_placeholder(text, {placeholder});
        };
        if (std::any_of(texts.begin(), texts.end(), uses) && value_of(name).empty())
            lines.push_back(fmt::format("{{{}}} is left empty for ranks that have no {}", name, thing));
    }
    return lines;
}

Program find_program(const JobSpec& spec, const App& app, const os::Environment& user) {
    try {
        return Program::of_app(app, user);
    } catch (const ExitError&) {
        if (spec.wrap.empty() && !(spec.expands && has_placeholder(app.command.at(0), {"*"}))) throw;
        return Program::unfound(app.command);
    }
}

}  // namespace rankrun::launcher
