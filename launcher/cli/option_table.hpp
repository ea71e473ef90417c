// Every option of rankrun, declared once. The parser, --help, completion, docs/options.md and the man page
// are made from this; after a change, build the target `option-pages`.
#pragma once

#include "cli/options.hpp"

namespace rankrun::launcher {

constexpr int kMaxGpusPerRank = 1024, kMaxCoresPerRank = 65536;

/// An option as it was typed. Values stay text until they are read here, so that errors share one form.
struct Given {
    std::string option, text;
    const char* form = "";  ///< OptionRow::value

    std::string filled() const;
    int count(int least, int most) const { return parse_count(option, text, least, most); }
    Duration duration() const { return parse_duration(option, text); }
    /// Split as a shell would.
    std::vector<std::string> command() const;
    Setting setting() const;
    /// Its place among the words of `form`.
    int choice() const;
};

/// N or MIN:MAX. Returns the most.
int read_node_range(Options& to, const Given& given);

struct OptionRow {
    const char* names;    ///< "-N,--nodes"
    const char* value;    ///< "TIME", or words to choose from between bars; "" for a flag
    const char* summary;  ///< for all of them
    const char* details;  ///< more, in Markdown, for the manual and the man page
    void (*read)(Options&, const Given&);
};

struct OptionGroup {
    const char* title;
    bool needs_agent;  ///< passthrough cannot honour these
    std::vector<OptionRow> rows;
};

std::vector<OptionGroup> option_table();
/// Its part on what a job survives.
std::vector<OptionGroup> failure_groups();

}  // namespace rankrun::launcher
