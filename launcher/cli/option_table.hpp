// The table that declares every option of rankrun once. The parser, --help, completion, docs/options.md and
// the man page are generated from it. After a change, build the target `option-pages`.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

constexpr int kMaxGpusPerRank = 1024, kMaxCoresPerRank = 65536;

/// An option as it was typed. Values stay text until these methods parse them, so that all error messages
/// have the same form.
struct Given {
    std::string option, text;
    const char* form = "";  ///< the option's OptionRow::value

    std::string filled() const;
    int count(int least, int most) const { return parse_count(option, text, least, most); }
    Duration duration() const { return parse_duration(option, text); }
    /// Returns the value, split into arguments as a shell would split it.
    std::vector<std::string> command() const;
    Setting setting() const;
    /// Returns the index of the value among the choices in `form`.
    int choice() const;
};

/// Reads a node count of the form N or MIN:MAX, and returns the maximum.
int read_node_range(Options& to, const Given& given);

struct OptionRow {
    const char* names;    ///< such as "-N,--nodes"
    const char* value;    ///< a name such as "TIME", or choices separated by '|'; "" for a flag
    const char* summary;  ///< shown in --help, the manual and the man page
    const char* details;  ///< further text in Markdown, for the manual and the man page only
    void (*read)(Options&, const Given&);
};

struct OptionGroup {
    const char* title;
    bool manages_job;  ///< under srun, these options make the tasks start, fail and end as one job
    std::vector<OptionRow> rows;
};

std::vector<OptionGroup> option_table();
/// Returns the groups of option_table() that are about failures and recovery.
std::vector<OptionGroup> failure_groups();

}  // namespace rankrun::launcher
