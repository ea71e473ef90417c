// Decides where each of a rank's streams goes, and which tag precedes its lines. These are pure functions of
// the job's options and the rank.
#pragma once

#include "ranks/rank_arguments.hpp"

namespace rankrun::launcher {

struct Route {
    bool shown = true;
    std::optional<std::string> tag;  ///< replaces rankrun's default tag
    std::string file;                ///< empty if the stream goes to no file
    /// A line to write to the file first, if an earlier process has already written there.
    std::string mark;
    int terminal = -1;          ///< the master of an existing pseudo-terminal for the rank to write to
    std::string filtered_file;  ///< if set, lines that contain one of `filters` go there too, with the tag
    std::vector<std::string> filters;
};

/// Returns the --output-dir, with its placeholders filled in under --expand.
inline std::string output_folder(const OutputOptions& options, const RankArguments& arguments) {
    return arguments.options.expands_paths ? arguments.filled(options.folder) : options.folder;
}

/// Returns the routes of a rank's stdout and stderr, in that order.
std::array<Route, 2> routes_of(const OutputOptions& options, const RankArguments& arguments);

/// Returns the name of a stream's file under --output-dir.
std::string rank_file_name(ProcId id, int stream);

}  // namespace rankrun::launcher
