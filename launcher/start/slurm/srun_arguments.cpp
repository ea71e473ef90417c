#include "start/slurm/srun_arguments.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>

#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

struct KnownOption {
    std::string_view name;
    char letter = 0;
    bool flag = false;
};

// The srun options that rankrun looks for. Names are matched by prefix, so a name must come before any longer
// name that begins with it.
constexpr std::array kKnownOptions = std::to_array<KnownOption>({{"nodes", 'N'},
                                                                 {"nodelist", 'w'},
                                                                 {"nodefile", 'F'},
                                                                 {"exclude", 'x'},
                                                                 {"relative", 'r'},
                                                                 {"het-group"},
                                                                 {"ntasks", 'n'},
                                                                 {"ntasks-per-node"},
                                                                 {"cpus-per-task", 'c'},
                                                                 {"cpus-per-gpu"},
                                                                 {"gres"},
                                                                 {"gpus", 'G'},
                                                                 {"gpus-per-node"},
                                                                 {"gpus-per-task"},
                                                                 {"tres-per-task"},
                                                                 {"mpi"},
                                                                 {"job-name", 'J'},
                                                                 {"exact", 0, true},
                                                                 {"exclusive", 0, true},
                                                                 {"overlap", 0, true},
                                                                 {"pty", 0, true},
                                                                 {"label", 'l', true},
                                                                 {"output", 'o'},
                                                                 {"error", 'e'},
                                                                 {"verbose", 'v', true}});
constexpr std::string_view kFlagLetters = "EHlOQsuvXZ";

bool is_among(std::string_view name, SrunArguments::Names names) {
    return std::ranges::find(names, name) != names.end();
}

}  // namespace

SrunArguments::SrunArguments(const std::vector<std::string>& argv) {
    for (const std::string& word : argv) {
        if (word.size() > 2 && word.starts_with("--")) {
            add_long(word);
        } else if (word.size() > 1 && word[0] == '-' && word != "--") {
            add_short(word);
        } else if (options_.empty() || options_.back().value || word == ":" || word == "--") {
            throw Error(
                fmt::format("--srun-arg takes srun's options, and srun would take '{}' for a program; "
                            "write it as --srun-arg=--option=value",
                            word));
        } else {
            options_.back().value = word;
            options_.back().argv.push_back(word);
        }
    }
}

void SrunArguments::add_long(const std::string& word) {
    const auto equals = word.find('=');
    Option& option = options_.emplace_back(Option{word.substr(0, equals).substr(2), {}, {word}});
    const auto known = std::ranges::find_if(
        kKnownOptions, [&option](const KnownOption& each) { return each.name.starts_with(option.name); });
    if (known != kKnownOptions.end()) option.name = known->name;
    if (known != kKnownOptions.end() && known->flag) option.value = "";
    if (equals != std::string::npos) option.value = word.substr(equals + 1);
}

// In a bundle of short options, the first letter that is not a flag takes the rest of the argument as its
// value.
void SrunArguments::add_short(const std::string& word) {
    for (std::size_t at = 1; at < word.size(); ++at) {
        const bool flag = kFlagLetters.find(word[at]) != std::string_view::npos;
        Option& option =
            options_.emplace_back(Option{.argv = {'-' + word.substr(at, flag ? 1 : word.size())}});
        for (const KnownOption& known : kKnownOptions) {
            if (known.letter == word[at]) option.name = known.name;
        }
        if (flag || at + 1 < word.size()) option.value = option.argv[0].substr(2);
        if (!flag) return;
    }
}

std::optional<std::string> SrunArguments::value(Names names) const {
    const auto found = std::find_if(options_.rbegin(), options_.rend(),
                                    [names](const Option& option) { return is_among(option.name, names); });
    return found == options_.rend() ? std::nullopt : std::optional(found->value.value_or(""));
}

std::vector<std::string> SrunArguments::argv_without(Names names) const {
    std::vector<std::string> argv;
    for (const Option& option : options_) {
        if (!is_among(option.name, names)) argv.insert(argv.end(), option.argv.begin(), option.argv.end());
    }
    return argv;
}

}  // namespace rankrun::launcher
