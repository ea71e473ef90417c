// A build tool that writes the tables of options into the documentation pages named on its command line. Each
// page's file name decides which table it gets.
#include <fmt/core.h>
#include <fstream>
#include <regex>

#include "cli/mpirun/line.hpp"
#include "cli/torchrun/line.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::string replaced(const std::string& text, const char* pattern, const char* with) {
    return std::regex_replace(text, std::regex(pattern), with);
}

std::string names_of(const OptionRow& row) {
    return replaced(row.names, ",", ", ") + (std::string_view(row.names) == "--total" ? ", -np" : "");
}

std::string meaning_of(const OptionRow& row) {
    const std::string summary = replaced(row.summary, "; -np N means the same", "");
    return *row.details == '\0' ? summary : fmt::format("{}. {}", summary, row.details);
}

std::string as_markdown() {
    std::string text = "| Option | Meaning |\n|---|---|\n";
    for (const OptionGroup& group : option_table()) {
        for (const OptionRow& row : group.rows) {
            text += fmt::format("| `{}{}{}` | {} |\n", names_of(row), *row.value == '\0' ? "" : " ",
                                replaced(row.value, "\\|", "\\|"), meaning_of(row));
        }
    }
    return text + '\n';
}

std::string as_man_page() {
    std::string text;
    for (const OptionGroup& group : option_table()) {
        text += fmt::format(".SS {}\n", group.title);
        for (const OptionRow& row : group.rows) {
            text += fmt::format(
                ".TP\n\\fB{}\\fR{}\n{}.\n", replaced(names_of(row), "-", "\\-"),
                replaced(row.value, ".+", R"( \fI$&\fR)"),
                replaced(replaced(meaning_of(row), R"(\[([^\]]*)\]\([^)]*\)|`)", "$1"), "-", "\\-"));
        }
    }
    return text;
}

template <class Line>
std::string as_man_page(const std::vector<Flag<Line>>& flags, std::span<const Refusal> refusals) {
    std::string text = ".SS Honoured\n";
    for (const FlagText& flag : flags) {
        if (flag.summary == nullptr) continue;
        text += fmt::format(".TP\n\\fB{}\\fR{}\n{}.\n", replaced(flag.names, ",", ", "),
                            replaced(flag.values, ".+", R"( \fI$&\fR)"), flag.summary);
    }
    text += ".SS Refused by name\n";
    for (const Refusal& refusal : refusals)
        text += fmt::format(".TP\n{}\n({})\n", replaced(refusal.names, ",", ", "), refusal.advice);
    return replaced(text, "-", "\\-");
}

std::string as_code(const std::string& names) {
    return '`' + os::join(os::split(names, ','), "`, `") + '`';
}

std::string as_markdown(std::vector<Coverage> kinds, const std::vector<Coverage>& more) {
    kinds.insert(kinds.end(), more.begin(), more.end());
    std::string text;
    for (const Coverage& kind : kinds) {
        text +=
            fmt::format("### {}\n\n| Treatment | Names |\n|---|---|\n| Honoured | {} |\n| Accepted | {} |\n",
                        kind.title, as_code(kind.honoured), as_code(kind.accepted));
        for (const auto& [names, advice] : kind.refused)
            text += fmt::format("| Refused: {} | {} |\n", advice, as_code(names));
        text += '\n';
    }
    return text;
}

// Replaces the text of a file from `first` up to, but not including, `next`.
void rewrite(const std::string& path, std::string_view first, std::string_view next,
             const std::string& with) {
    std::string page = os::read_text(path);
    const auto begin = page.find(first), end = page.find(next, begin);
    if (end == std::string::npos) throw Error(path + " has no list of options");
    if (!(std::ofstream(path) << page.replace(begin, end - begin, with) << std::flush))
        throw Error("cannot write " + path);
}

}  // namespace
}  // namespace rankrun::launcher

int main(int argc, char** argv) try {
    using namespace rankrun::launcher;
    for (const std::string& path : std::vector<std::string>(argv + 1, argv + argc)) {
        if (path.ends_with("migrating.md")) {
            rewrite(path, "### Flags of mpirun", "## rrun",
                    as_markdown(mpirun_coverage(), torchrun_coverage()));
        } else if (path.ends_with(".md")) {
            rewrite(path, "| Option |", "## ", as_markdown());
        } else {
            rewrite(path, ".SS ", ".SH ",
                    path.ends_with("-mpirun.1")     ? as_man_page(mpirun_flags(), mpirun_refusals())
                    : path.ends_with("-torchrun.1") ? as_man_page(torchrun_flags(), torchrun_refusals())
                                                    : as_man_page());
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
