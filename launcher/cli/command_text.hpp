// Reads what a command will run, without running it: its own words, and those of the scripts that it names.
// This is no shell parser. It only splits text into words, which is enough to spot a program's name or an
// import. What it finds is therefore a guess, and its users must be safe when the guess is wrong.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// The words of one shell command or Python statement, without quotes and brackets.
using Statement = std::vector<std::string>;

/// Splits text at line ends and at ; & and |, and leaves out comments.
std::vector<Statement> statements_in(std::string_view text);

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

struct CommandText {
    /// `working_folder` is where the command will run, or "" for the current folder.
    CommandText(const std::vector<std::string>& command, std::filesystem::path working_folder,
                const os::Environment& environment);

    /// Whether the base name of any word matches one of the patterns.
    bool mentions(os::Patterns patterns) const;

    std::filesystem::path folder;
    std::vector<Statement> statements;  ///< of the command itself, and of the shell scripts that it runs
    std::vector<std::filesystem::path> python_files;  ///< the existing Python programs that those name
    std::vector<std::string>
        binaries;              ///< the existing binaries that they name, apart from the command's own words
    std::string program_head;  ///< the start of the file that the command's first word names
};

}  // namespace rankrun::launcher
