// What the parsers of other launchers' command lines share.
#pragma once

#include <span>

#include "cli/option_table.hpp"

namespace rankrun::launcher {

/// For --help, completion and the man page.
struct FlagText {
    const char* names;    ///< "-n,-np", with the dashes that are usual
    const char* values;   ///< "KEY VALUE": a word for each that it takes
    const char* summary;  ///< null for one that is accepted, but not worth listing
};

template <class Line>
struct Flag : FlagText {
    void (*read)(Line&, const Given& first, const std::string& second);
};

/// A flag of the original's that cannot be honoured, and what to do instead.
struct Refusal {
    const char* names;
    const char* advice;
};

/// A word that starts with a dash, as "--name=value" or "-name".
struct FlagWord {
    explicit FlagWord(const std::string& word);
    /// Whether it is one of `names`, whatever the dashes before it, and with '_' for '-'.
    bool is_among(const char* names) const;

    std::string typed, name;
    std::optional<std::string> value;
};

/// The words that are still to be read.
class Arguments {
public:
    explicit Arguments(std::vector<std::string> argv) : argv_(std::move(argv)) {}
    bool done() const { return next_ == argv_.size(); }
    const std::string& peek() const { return argv_.at(next_); }
    const std::string& take() { return argv_.at(next_++); }
    /// The flag's attached value the first time, else the next word. Throws Error if there is none.
    std::string value_for(FlagWord& flag);

private:
    std::vector<std::string> argv_;
    std::size_t next_ = 0;
};

template <class Line>
void apply_flag(const Flag<Line>& flag, FlagWord word, Arguments& argv, Line& line) {
    const std::string_view values = flag.values;
    const std::string first = values.empty() ? "" : argv.value_for(word);
    const std::string second = values.find(' ') == std::string_view::npos ? "" : argv.value_for(word);
    flag.read(line, {word.typed, first, flag.values}, second);
}

/// For a flag that the dialect's table lacks: throws if it is refused, and else reads it as a long option of
/// rankrun's own, or throws with a suggestion from `known`.
void read_other_flag(FlagWord word, Arguments& argv, Options& options, std::span<const Refusal> refusals,
                     const std::vector<FlagText>& known);

std::string help_line(const FlagText& flag);
std::string help_of(const std::string& usage, const std::vector<FlagText>& flags);

/// Checks the whole, once a dialect has filled in its part.
void finish_dialect(Options& options);

}  // namespace rankrun::launcher
