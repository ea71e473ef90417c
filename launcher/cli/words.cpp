#include "cli/words.hpp"

#include <fmt/core.h>

#include "rankrun/error.hpp"

namespace rankrun::launcher {

namespace {

struct Split {
    std::vector<std::string> words;
    char open_quote = '\0';
    bool has_comment = false;
};

Split split(std::string_view line) {
    constexpr std::string_view kEscapedInQuotes = "\"\\$`";
    std::vector<std::string> words;
    bool in_word = false;
    char quote = '\0';
    for (std::size_t i = 0; i < line.size(); ++i) {
        const char letter = line[i];
        if (quote == '\0' && (letter == ' ' || letter == '\t')) {
            in_word = false;
            continue;
        }
        if (!in_word && letter == '#') return {std::move(words), quote, /*has_comment=*/true};
        if (!in_word) words.emplace_back();
        in_word = true;
        const bool escapes =
            letter == '\\' && i + 1 < line.size() &&
            (quote == '\0' || (quote == '"' && kEscapedInQuotes.find(line[i + 1]) != std::string_view::npos));
        if (escapes) {
            words.back() += line[++i];
        } else if (quote == '\0' ? letter == '\'' || letter == '"' : letter == quote) {
            quote = quote == '\0' ? letter : '\0';
        } else {
            words.back() += letter;
        }
    }
    return {std::move(words), quote};
}

}  // namespace

std::vector<std::string> split_words(std::string_view line) {
    Split result = split(line);
    if (result.open_quote != '\0') throw Error(fmt::format("a {} is never closed", result.open_quote));
    return std::move(result.words);
}

bool has_shell_comment(std::string_view line) {
    return line.find('#') != std::string_view::npos && split(line).has_comment;
}

}  // namespace rankrun::launcher
