#include "cli/command_text.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

using std::filesystem::path;

constexpr std::size_t kMaxFiles = 64, kMaxCommands = 4096;
constexpr int kMaxDepth = 8;
// Wrappers and the program come first. Any later word is an argument, perhaps one of thousands.
constexpr std::size_t kMaxWordsLookedUp = 32;

bool is_file(const path& file) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(file, ignored);
}

bool is_executable(const path& file) {
    return ::access(file.c_str(), X_OK) == 0 && is_file(file);
}

bool is_assignment(const std::string& word) {
    const std::size_t equals = word.find('=');
    return equals != std::string::npos && equals > 0 && word.find_first_of("-/. ") > equals;
}

// Returns the name of the program that the word at `index` would be the script for, as in "python -u SCRIPT".
std::string interpreter_before(const std::vector<std::string>& words, std::size_t index) {
    while (index > 0 && words[index - 1].starts_with('-')) --index;
    return index > 0 ? base_name(words[index - 1]) : "";
}

bool is_shell(const std::string& name) {
    return os::matches(name, {"sh", "bash", "dash", "zsh"});
}

// Returns the script or program that a word names, or an empty path. Data files are never opened, since that
// might recall them from tape.
path runnable_file(const std::string& word, bool is_interpreted, const path& folder,
                   const std::string& search_path) {
    path here = folder / word;
    const bool has_folder = word.find('/') != std::string::npos;
    if (is_interpreted || os::matches(word, {"*.sh", "*.bash", "*.py"}) ? is_file(here)
                                                                        : has_folder && is_executable(here))
        return here;
    for (const std::string& each : os::split(has_folder ? "" : search_path, ':')) {
        if (is_executable(folder / each / word)) return folder / each / word;
    }
    return {};
}

}  // namespace

std::string SourceReader::read(const path& file) {
    if (seen_.size() >= kMaxFiles || !is_file(file)) return "";
    const bool is_new = seen_.insert(file.lexically_normal()).second;
    return is_new ? os::read_text(file) : "";
}

CommandText::CommandText(const std::vector<std::string>& command, ShellState state) {
    take(command, state, 0);
}

void CommandText::read_shell(std::string_view text, ShellState& state, int depth) {
    ShellWords reader(text, state);
    while (depth <= kMaxDepth && commands.size() < kMaxCommands) {
        std::optional<std::vector<std::string>> words = reader.next_command();
        if (!words) return;
        take(std::move(*words), state, depth);
    }
}

void CommandText::take(std::vector<std::string> words, ShellState& state, int depth) {
    Command command{.folder = state.folder};
    auto first = words.begin();
    for (; first != words.end(); ++first) {
        if (is_assignment(*first)) {
            const std::string name = first->substr(0, first->find('='));
            state.variables.set(name, first->substr(name.size() + 1));
            assigned.insert(name);
        } else if (*first == "-C" && first + 1 != words.end()) {  // of env
            ++first;
            command.folder /= *first;
        } else if (!os::matches(*first,
                                {"env", "export", "local", "exec", "if", "then", "else", "do", "{", "!"})) {
            break;
        }
    }
    words.erase(words.begin(), first);
    // These name programs and files without running them.
    if (words.empty() ||
        os::matches(words[0], {"echo", "printf", "which", "type", "command", "test", "[*", "alias", "module",
                               "pip*", "ls", "ldd", "cat", "cp", "mv", "rm", "chmod"}))
        return;
    if (words[0] == "cd" || words[0] == "pushd") {
        state.folder /= words.size() > 1 ? words.back() : state.variables.text("HOME");
        return;
    }
    command.words = std::move(words);
    command.python_path = state.variables.text("PYTHONPATH");
    for (std::size_t index = 0; index < std::min(command.words.size(), kMaxWordsLookedUp); ++index)
        follow(command, index, state, depth);
    commands.push_back(std::move(command));
}

// Reads the script or the binary that one word stands for, if it stands for one.
void CommandText::follow(Command& command, std::size_t index, ShellState& state, int depth) {
    const std::string &word = command.words[index], interpreter = interpreter_before(command.words, index);
    if (word.starts_with('-')) return;
    const auto inner_state = [&](const path& script_folder, std::size_t first_argument) {
        const auto first =
            command.words.begin() + static_cast<long>(std::min(first_argument, command.words.size()));
        return ShellState{state.variables, command.folder, script_folder, {first, command.words.end()}};
    };
    if (is_shell(interpreter) && os::matches(command.words[index - 1], {"-*c"})) {
        ShellState inner = inner_state(state.script_folder, index + 2);
        return read_shell(word, inner, depth + 1);
    }

    const bool is_sourced = index == 1 && (interpreter == "source" || interpreter == "."),
               is_python = interpreter.starts_with("python");
    // Searching PATH for the words of every script would take too long.
    const bool searches = state.script_folder.empty();
    const path file = runnable_file(word, is_sourced || is_python || is_shell(interpreter), command.folder,
                                    searches ? state.variables.text("PATH") : "");
    if (file.extension() == ".py") return command.python_files.push_back(file);
    std::string head = file.empty() ? "" : reader_.read(file);
    if (head.starts_with("\177ELF")) return binaries.push_back({file, std::move(head)});
    const std::string shebang = head.starts_with("#!") ? head.substr(0, head.find('\n')) : "";
    if (!head.empty() && (is_python || shebang.find("python") != std::string::npos))
        return command.python_files.push_back(file);
    if (head.empty() || (!shebang.empty() && shebang.find("sh") == std::string::npos)) return;
    ShellState inner = inner_state(file.parent_path(), index + 1);
    read_shell(head, inner, depth + 1);
    if (!is_sourced) return;
    state.variables = std::move(inner.variables);
    state.folder = std::move(inner.folder);
}

bool CommandText::mentions(os::Patterns patterns) const {
    return std::ranges::any_of(commands, [patterns](const Command& command) {
        return std::ranges::any_of(command.words, [patterns](const std::string& word) {
            return os::matches(base_name(word), patterns);
        });
    });
}

}  // namespace rankrun::launcher
