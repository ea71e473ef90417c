#include "cli/shell_words.hpp"

#include <algorithm>
#include <utility>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::string_view kNameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
// These keep a script that doubles a variable again and again from taking all memory.
constexpr std::size_t kMaxWordSize = 16384, kMaxWords = 256;

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Returns the length of the bracketed text with which `text` begins, without the closing bracket.
std::size_t bracketed_size(std::string_view text, char close) {
    int depth = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        depth += text[at] == text[0] ? 1 : text[at] == close ? -1 : 0;
        if (depth == 0) return at;
    }
    return text.size();
}

}  // namespace

std::optional<std::vector<std::string>> ShellWords::next_command() {
    if (rest_.empty()) return std::nullopt;
    while (!rest_.empty()) {
        const char letter = rest_[0];
        // The caller must see a subshell's last command before the folder is restored.
        if (letter == ')' && (word_ || !words_.empty())) break;
        rest_.remove_prefix(1);
        if (letter == '(') outer_folders_.push_back(state_.folder);
        if (letter == ')' && !outer_folders_.empty()) {
            state_.folder = outer_folders_.back();
            outer_folders_.pop_back();
        }
        if (letter == '#' && !word_) {
            take_until('\n');
            break;
        }
        if (letter == '&' && is_redirected_) continue;
        if (contains("\n;&|()", {&letter, 1})) break;
        if (contains(" \t\r<>", {&letter, 1})) {
            end_word();
            is_redirected_ |= letter == '<' || letter == '>';
        } else if (letter == '\\') {
            if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
            if (!rest_.starts_with('\n')) append(rest_.substr(0, 1));
            rest_.remove_prefix(std::min<std::size_t>(1, rest_.size()));
        } else if (letter == '\'' && contains(rest_, "'")) {
            append(take_until('\''));
        } else if (letter == '"' && contains(rest_, "\"")) {
            take_quoted();
        } else if (letter == '`') {
            append(output_of(take_until('`')));
        } else if (letter == '$') {
            take_dollar(/*quoted=*/false);
        } else {
            append({&letter, 1});
        }
    }
    end_word();
    is_redirected_ = false;
    return std::exchange(words_, {});
}

std::string_view ShellWords::take_until(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(std::min(text.size() + 1, rest_.size()));
    return text;
}

void ShellWords::take_quoted() {
    while (!rest_.empty()) {
        const char letter = rest_[0];
        rest_.remove_prefix(1);
        if (letter == '"') return;
        if (letter == '$') {
            take_dollar(/*quoted=*/true);
        } else if (letter == '\\' && !rest_.empty()) {
            if (rest_[0] != '\n') append(rest_.substr(0, 1));
            rest_.remove_prefix(1);
        } else {
            append({&letter, 1});
        }
    }
}

void ShellWords::take_dollar(bool quoted) {
    const bool is_command = rest_.starts_with('('), has_brackets = is_command || rest_.starts_with('{');
    const std::size_t size = has_brackets ? bracketed_size(rest_, is_command ? ')' : '}')
                             : rest_.starts_with('@') || rest_.starts_with('*')
                                 ? 1
                                 : rest_.find_first_not_of(kNameLetters);
    const std::string_view expression = rest_.substr(0, size).substr(has_brackets ? 1 : 0);
    rest_.remove_prefix(std::min(expression.size() + (has_brackets ? 2 : 0), rest_.size()));

    const bool is_all = expression == "@" || expression == "*";
    const std::string value = is_command ? output_of(expression) : value_of(expression);
    const bool is_assigned = word_ && contains(*word_, "=");
    if (!is_all && (quoted || is_assigned)) return append(value);
    const std::vector<std::string> parts = is_all ? state_.arguments : os::split(value, ' ');
    for (std::size_t index = 0; index < parts.size(); ++index) {
        if (index > 0) end_word();
        append(parts[index]);
    }
}

std::string ShellWords::value_of(std::string_view expression) const {
    const std::string_view name = expression.substr(0, expression.find_first_not_of(kNameLetters)),
                           rest = expression.substr(name.size());
    if ((name == "0" || name == "BASH_SOURCE") && rest.ends_with("%/*")) return state_.script_folder;
    std::optional<std::string> value = name == "PWD" ? state_.folder.string() : state_.variables.get(name);
    if (const long long position = os::parse_integer(name).value_or(0);
        position > 0 && position <= std::ssize(state_.arguments))
        value = state_.arguments[static_cast<std::size_t>(position - 1)];
    const bool has_default = os::matches(rest, {":-*", ":=*", "-*"});
    if (value && (rest.empty() || has_default)) return *value;
    return has_default ? std::string(rest.substr(rest.starts_with(':') ? 2 : 1)) : '$' + std::string(name);
}

// Knows only the usual ways in which a script finds its own folder and the current one.
std::string ShellWords::output_of(std::string_view command) const {
    if (command == "pwd") return state_.folder;
    const bool names_script = contains(command, "$0") || contains(command, "BASH_SOURCE");
    if (!contains(command, "dirname") || !names_script) return "$?";
    return contains(command, "/..") ? state_.script_folder / ".." : state_.script_folder;
}

void ShellWords::append(std::string_view text) {
    if (!word_) word_.emplace();
    word_->append(text.substr(0, kMaxWordSize - word_->size()));
}

void ShellWords::end_word() {
    if (!word_) return;
    if (!is_redirected_ && words_.size() < kMaxWords) words_.push_back(std::move(*word_));
    word_.reset();
    is_redirected_ = false;
}

}  // namespace rankrun::launcher
