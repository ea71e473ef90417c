// Splits shell text into commands and words, closely enough to tell which files a script runs. It runs
// nothing, and knows no conditions, loops or functions. What it cannot work out stays in the word, behind its
// "$".
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// The state of a shell, which the caller updates as it reads the commands.
struct ShellState {
    os::Environment variables;
    std::filesystem::path folder, script_folder;
    std::vector<std::string> arguments;
};

class ShellWords {
public:
    /// `text` and `state` must outlive this object.
    ShellWords(std::string_view text, ShellState& state) : rest_(text), state_(state) {}

    /// Returns the words of the next command, without redirections, or nothing at the end of the text. There
    /// may be no words.
    std::optional<std::vector<std::string>> next_command();

private:
    /// Removes the text up to and including `end`, and returns it without `end`.
    std::string_view take_until(char end);
    void take_quoted();
    void take_dollar(bool quoted);
    std::string value_of(std::string_view expression) const;
    std::string output_of(std::string_view command) const;
    void append(std::string_view text);
    void end_word();

    std::string_view rest_;
    ShellState& state_;
    std::vector<std::string> words_;
    std::optional<std::string> word_;
    bool is_redirected_ = false;                        // the next word is a file to redirect to
    std::vector<std::filesystem::path> outer_folders_;  // of the shells around a subshell
};

}  // namespace rankrun::launcher
