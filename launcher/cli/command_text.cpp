#include "cli/command_text.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxFiles = 64;
// Wrappers and the program come first. Any later word is an argument, perhaps one of thousands.
constexpr std::size_t kMaxWordsLookedUp = 32;

bool is_file(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
}

bool is_executable(const std::filesystem::path& path) {
    return ::access(path.c_str(), X_OK) == 0 && is_file(path);
}

// Returns the script or program that a word names, or an empty path. Data files are never opened, since
// that might recall them from tape.
std::filesystem::path runnable_file(const Statement& words, std::size_t index,
                                    const std::filesystem::path& folder,
                                    const std::vector<std::string>& search_path) {
    const std::string &word = words[index], previous = index > 0 ? base_name(words[index - 1]) : "";
    // A sourced file sets up an environment, and names programs that it does not run.
    if (word.starts_with('-') || previous == "source" || previous == ".") return {};
    std::filesystem::path here = folder / word;
    const bool is_script = os::matches(word, {"*.sh", "*.bash", "*.py"}) ||
                           os::matches(previous, {"sh", "bash", "zsh", "python*"});
    const bool has_folder = word.find('/') != std::string::npos;
    if (is_script ? is_file(here) : has_folder && is_executable(here)) return here;
    for (const std::string& each : has_folder ? std::vector<std::string>() : search_path) {
        if (is_executable(folder / each / word)) return folder / each / word;
    }
    return {};
}

}  // namespace

std::vector<Statement> statements_in(std::string_view text) {
    constexpr std::string_view kBlanks = " \t\r\"'`(),\\", kEnds = "\n;&|";
    std::vector<Statement> statements(1);
    bool in_word = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::string_view rest = text.substr(at);
        if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) {
            at = text.find('\n', at);
            in_word = false;
        } else if (rest[0] == '#' && !in_word) {
            at = std::min(text.find('\n', at), text.size()) - 1;
        } else if (kEnds.find(rest[0]) != std::string_view::npos) {
            if (!statements.back().empty()) statements.emplace_back();
            in_word = false;
        } else if (kBlanks.find(rest[0]) != std::string_view::npos) {
            in_word = false;
        } else {
            if (!in_word) statements.back().emplace_back();
            statements.back().back() += rest[0];
            in_word = true;
        }
    }
    return statements;
}

std::string SourceReader::read(const std::filesystem::path& file) {
    if (seen_.size() >= kMaxFiles || !is_file(file)) return "";
    const bool is_new = seen_.insert(file.lexically_normal()).second;
    return is_new ? os::read_text(file) : "";
}

CommandText::CommandText(const std::vector<std::string>& command, std::filesystem::path working_folder,
                         const os::Environment& environment)
    : folder(std::move(working_folder)), statements(statements_in(os::join(command, " "))) {
    const std::vector<std::string> search_path = os::split(environment.text("PATH"), ':'), nowhere;
    // The command's own words come whole too, because a file's name may hold spaces.
    statements.insert(statements.begin(), command);
    const std::size_t typed = statements.size();
    SourceReader reader;
    for (std::size_t index = 0; index < statements.size(); ++index) {
        const Statement words = statements[index];
        if (index == 1 && words == command) continue;
        for (std::size_t word = 0; word < std::min(words.size(), kMaxWordsLookedUp); ++word) {
            // Searching PATH for every word of every script would take too long.
            const std::filesystem::path file =
                runnable_file(words, word, folder, index < typed ? search_path : nowhere);
            const std::string head = file.empty() ? "" : reader.read(file);
            if (index == 0 && word == 0) program_head = head;
            const bool is_binary = head.starts_with("\177ELF");
            if (is_binary && index > 0) binaries.push_back(file);
            if (head.empty() || is_binary) continue;
            const std::string_view first_line = std::string_view(head).substr(0, head.find('\n'));
            if (file.extension() == ".py" || (word > 0 && base_name(words[word - 1]).starts_with("python")) ||
                (first_line.starts_with("#!") && first_line.find("python") != std::string_view::npos)) {
                python_files.push_back(file);
            } else {
                std::ranges::move(statements_in(head), std::back_inserter(statements));
            }
        }
    }
}

bool CommandText::mentions(os::Patterns patterns) const {
    return std::ranges::any_of(statements, [patterns](const Statement& words) {
        return std::ranges::any_of(
            words, [patterns](const std::string& word) { return os::matches(base_name(word), patterns); });
    });
}

}  // namespace rankrun::launcher
