#include "cli/dialect.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "cli/consistency.hpp"
#include "cli/default_options.hpp"
#include "cli/suggestions.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::string bare(std::string name) {
    name.erase(0, name.find_first_not_of('-'));
    std::ranges::replace(name, '_', '-');
    return name;
}

}  // namespace

void cannot_honour(const std::string& setting, const std::string& advice) {
    throw Error(fmt::format("{} cannot be honoured; {}", setting, advice));
}

FlagWord::FlagWord(const std::string& word) : typed(word.substr(0, word.find('='))), name(bare(typed)) {
    if (typed.size() < word.size()) value = word.substr(typed.size() + 1);
}

bool FlagWord::is_among(const char* names) const {
    const std::vector<std::string> all = os::split(names, ',');
    return std::ranges::any_of(all, [this](const std::string& each) { return bare(each) == name; });
}

std::string Arguments::value_for(FlagWord& flag) {
    if (flag.value) return *std::exchange(flag.value, std::nullopt);
    if (done()) throw Error(flag.typed + " needs a value");
    return take();
}

void note_gpu_option(const FlagWord& word, Options& options) {
    if (word.is_among("gpus,g,gpus-per-rank,gpu-visibility")) options.placement.leaves_gpus_visible = false;
}

void apply_defaults_to_dialect(Options& options, const std::set<std::string>& typed_names,
                               const os::Environment& environment) {
    options.typed_names = typed_names;
    options.typed_names.insert(kDropIn);
    apply_default_options(options, environment);
}

void read_other_flag(FlagWord word, Arguments& argv, Options& options, std::span<const Refusal> refusals,
                     const std::vector<FlagText>& known) {
    for (const auto& [names, advice] : refusals) {
        if (word.is_among(names)) cannot_honour(word.typed, advice);
    }
    // These options of rankrun are not accepted, because the dialects have their own flags for them.
    const bool free =
        word.name.size() > 1 && !word.is_among("total,nodes,node-rank,app-file,app-line,coord-addr");
    for (const OptionGroup& group : free ? option_table() : std::vector<OptionGroup>()) {
        for (const OptionRow& row : group.rows) {
            if (!word.is_among(row.names)) continue;
            note_gpu_option(word, options);
            return row.read(options, {word.typed, *row.value == '\0' ? "" : argv.value_for(word), row.value});
        }
    }
    std::vector<std::string> names;
    for (const FlagText& flag : known) {
        for (const std::string& name : os::split(flag.names, ',')) names.push_back(bare(name));
    }
    const std::string nearest = nearest_option(word.name, names);
    throw Error(fmt::format("unknown option '{}'; {}", word.typed,
                            nearest.empty() ? "see --help" : "did you mean --" + nearest + '?'));
}

std::string help_line(const FlagText& flag) {
    constexpr std::size_t kColumn = 34;
    const std::string left = fmt::format("  {} {}", flag.names, flag.values);
    return left.size() + 2 > kColumn ? fmt::format("{}\n{:{}}{}\n", left, "", kColumn, flag.summary)
                                     : fmt::format("{:{}}{}\n", left, kColumn, flag.summary);
}

std::string help_of(const std::string& usage, const std::vector<FlagText>& flags) {
    std::string text = usage + "\n\n";
    for (const FlagText& flag : flags) {
        if (flag.summary != nullptr) text += help_line(flag);
    }
    return text +
           "\nThe long options of rankrun work too, such as --dry-run, --report and --on-failure; see "
           "'rankrun --help all'.\n";
}

void finish_dialect(Options& options) {
    options.start.dry_run |= !options.placement.topology.empty();
    for (App& app : options.apps)
        app.settings.insert(app.settings.begin(), options.settings.begin(), options.settings.end());
    options.start.expects_ssh = false;
    options.command = options.apps.front().command;
    settle_default_options(options);
    check_consistency(options);
    check_arguments(options);
    apply_implied(options);
}

}  // namespace rankrun::launcher
