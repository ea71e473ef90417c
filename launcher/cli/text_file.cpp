#include "cli/text_file.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <fstream>
#include <memory>
#include <utility>

#include "os/system_error.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

std::string read_text_file(const std::string& path, const std::string& kind) {
    constexpr std::size_t kLongest = std::size_t{1} << 20;
    std::ifstream file(path, std::ios::binary);
    const auto buffer = std::make_unique_for_overwrite<char[]>(kLongest + 1);  // NOLINT(*-avoid-c-arrays)
    if (!file || file.read(buffer.get(), kLongest + 1).bad())
        throw os::SystemError("cannot read the " + kind + ' ' + path);
    const std::string text(buffer.get(), static_cast<std::size_t>(file.gcount()));
    if (text.find('\0') != std::string::npos)
        throw Error(fmt::format("the {} {} is not UTF-8 text", kind, path));
    if (text.size() > kLongest) throw Error(fmt::format("the {} {} is longer than 1 MiB", kind, path));
    return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

void for_each_line(const std::string& text, const std::string& name, bool (*has_comment)(std::string_view),
                   const std::function<void(const std::string&)>& take) {
    std::string line;
    for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
        const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
        line += text.substr(start, end - start);
        start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
        if (line.ends_with('\\') && !line.ends_with("\\\\") && !has_comment(line)) {
            line.pop_back();
            if (start < text.size()) continue;
        }
        try {
            take(std::exchange(line, {}));
        } catch (const Error& error) {
            throw Error(fmt::format("{}, line {}: {}", name, number, error.what()));
        }
    }
}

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
