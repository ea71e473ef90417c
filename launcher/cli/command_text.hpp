// Reads what a command will run, without running it: its own words, and those of the shell scripts that it
// runs or sources. What it finds is a guess, and its users must be safe when the guess is wrong.
#pragma once

#include <set>

#include "cli/shell_words.hpp"

namespace rankrun::launcher {

inline std::string base_name(const std::string& word) {
    return word.substr(word.rfind('/') + 1);
}

/// Reads the start of regular files. It reads each file only once, and no more than 64 files in all.
class SourceReader {
public:
    /// Returns the first 64 KiB of the file. Returns "" if it cannot be read, or has been read before.
    std::string read(const std::filesystem::path& file);

private:
    std::set<std::filesystem::path> seen_;
};

class CommandText {
public:
    struct Command {
        std::vector<std::string> words;
        std::filesystem::path folder;                     ///< where it runs
        std::string python_path;                          ///< its PYTHONPATH
        std::vector<std::filesystem::path> python_files;  ///< the existing Python programs that it names
    };
    struct Binary {
        std::filesystem::path file;
        std::string head;  ///< its first 64 KiB
    };

    CommandText(const std::vector<std::string>& command, ShellState state);

    /// Whether the base name of any word matches one of the patterns.
    bool mentions(os::Patterns patterns) const;

    std::vector<Command> commands;
    std::vector<Binary> binaries;
    std::set<std::string> assigned;  ///< the variables that the scripts set

private:
    void read_shell(std::string_view text, ShellState& state, int depth);
    void take(std::vector<std::string> words, ShellState& state, int depth);
    void follow(Command& command, std::size_t index, ShellState& state, int depth);

    SourceReader reader_;
};

}  // namespace rankrun::launcher
