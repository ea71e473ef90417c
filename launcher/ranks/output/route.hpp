// Where one of a rank's streams goes, and with what before each line: a pure function of the job.
#pragma once

#include "job/orders.hpp"
#include "job/spec.hpp"

namespace rankrun::launcher {

struct Route {
    bool shown = true;
    std::optional<std::string> tag;  ///< in place of rankrun's own
    std::string file;                ///< empty for none
    std::string mark;   ///< a line for the file, before a process that is not the first to write there
    int terminal = -1;  ///< the master of the one that the rank is to write to
};

/// For stdout, and for stderr.
std::array<Route, 2> routes_of(const JobSpec& spec, const Launch& launch, const Seat& seat, int rank);

/// Its name under --output-dir.
std::string rank_file_name(ProcId id, int stream);

}  // namespace rankrun::launcher
