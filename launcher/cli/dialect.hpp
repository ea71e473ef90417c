// Code that is shared by the parsers of the dialects, which are the command lines of mpirun and torchrun.
#pragma once

#include <span>

#include "cli/option_table.hpp"

namespace rankrun::launcher {

/// The description of a flag, for --help, completion and the man page.
struct FlagText {
    const char* names;    ///< such as "-n,-np", with the usual number of dashes
    const char* values;   ///< such as "KEY VALUE": one word for each value that the flag takes
    const char* summary;  ///< null for a flag that is accepted, but not listed
};

template <class Line>
struct Flag : FlagText {
    /// Null for a flag that is accepted because it cannot change the job.
    void (*read)(Line&, const Given& first, const std::string& second);
};

/// Flags or variables of the original launcher that rankrun cannot honour, with advice on what to do instead.
struct Refusal {
    const char* names;
    const char* advice;
};

/// What rankrun does with each setting of one kind, for the manual. The names are separated by commas.
struct Coverage {
    const char* title;
    std::string honoured, accepted;
    std::span<const Refusal> refused;
};

template <class Line>
Coverage coverage_of(const char* title, const std::vector<Flag<Line>>& flags,
                     std::span<const Refusal> refused) {
    Coverage coverage{.title = title, .refused = refused};
    for (const Flag<Line>& flag : flags)
        (flag.read != nullptr ? coverage.honoured : coverage.accepted).append(flag.names).append(",");
    return coverage;
}

[[noreturn]] void cannot_honour(const std::string& setting, const std::string& advice);

/// An argument that starts with a dash, such as "--name=value" or "-name".
struct FlagWord {
    explicit FlagWord(const std::string& word);
    /// Returns whether the flag is one of the comma-separated `names`. Leading dashes are ignored, and '_'
    /// matches '-'.
    bool is_among(const char* names) const;

    std::string typed, name;
    std::optional<std::string> value;
};

/// The arguments that are still to be read.
class Arguments {
public:
    explicit Arguments(std::vector<std::string> argv) : argv_(std::move(argv)) {}
    bool done() const { return next_ == argv_.size(); }
    const std::string& peek() const { return argv_.at(next_); }
    const std::string& take() { return argv_.at(next_++); }
    /// Returns the value after the flag's '=' if that is still unused, and otherwise takes the next argument.
    /// Throws Error if there is none.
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
    if (flag.read != nullptr) flag.read(line, {word.typed, first, flag.values}, second);
}

/// The originals let the program pick its GPU. That ends if one of rankrun's options for GPUs is given.
void note_gpu_option(const FlagWord& word, Options& options);

/// Applies RANKRUN_OPTIONS, except for the job's size, which the line of mpirun or torchrun always decides.
void apply_defaults_to_dialect(Options& options, const std::set<std::string>& typed_names,
                               const os::Environment& environment);

/// Handles a flag that is not in the dialect's table. A refused flag throws Error, and one of rankrun's own
/// long options is read as usual. Any other flag throws an Error with a suggestion from `known`.
void read_other_flag(FlagWord word, Arguments& argv, Options& options, std::span<const Refusal> refusals,
                     const std::vector<FlagText>& known);

std::string help_line(const FlagText& flag);
std::string help_of(const std::string& usage, const std::vector<FlagText>& flags);

/// Completes and checks the options, once a dialect's parser has filled in its part.
void finish_dialect(Options& options);

}  // namespace rankrun::launcher
