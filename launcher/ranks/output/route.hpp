// Where one of a rank's streams goes, and with what before each line: a pure function of the job.
#pragma once

#include "ranks/rank_arguments.hpp"

namespace rankrun::launcher {

struct Route {
    bool shown = true;
    std::optional<std::string> tag;  ///< in place of rankrun's own
    std::string file;                ///< empty for none
    std::string mark;   ///< a line for the file, before a process that is not the first to write there
    int terminal = -1;  ///< the master of the one that the rank is to write to
};

/// The --output-dir, with its placeholders filled under --expand.
inline std::string output_folder(const OutputOptions& options, const RankArguments& arguments) {
    return arguments.options.expands ? arguments.filled(options.folder) : options.folder;
}

/// For stdout, and for stderr.
std::array<Route, 2> routes_of(const OutputOptions& options, const RankArguments& arguments);

/// Its name under --output-dir.
std::string rank_file_name(ProcId id, int stream);

}  // namespace rankrun::launcher
