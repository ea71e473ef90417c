// Where one of a rank's streams goes, and with what before each line: a pure function of the job.
#pragma once

#include "ranks/rank_words.hpp"

namespace rankrun::launcher {

struct Route {
    bool shown = true;
    std::optional<std::string> tag;  ///< in place of rankrun's own
    std::string file;                ///< empty for none
    std::string mark;   ///< a line for the file, before a process that is not the first to write there
    int terminal = -1;  ///< the master of the one that the rank is to write to
};

/// For stdout, and for stderr.
std::array<Route, 2> routes_of(const RankWords& words);

/// Its name under --output-dir.
std::string rank_file_name(ProcId id, int stream);

}  // namespace rankrun::launcher
