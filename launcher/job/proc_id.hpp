// What names a process, whichever launcher runs it.
#pragma once

#include <compare>

namespace rankrun::launcher {

/// In a list of processes, stands for all of a job's.
constexpr int kEveryRank = -1;

struct ProcId {
    int job = 0;  ///< 0 for the ranks that the command line asks for; spawned jobs count up from there
    int rank = 0;
    auto operator<=>(const ProcId&) const = default;  // NOLINT(*-use-nullptr): it compares with a literal 0
    void fields(auto& io) { io(job, rank); }
};

/// What a launcher can see a rank do. The first three are about the control socket of the rankrun library.
enum class RankSign { connected, heard, disconnected, stopped, continued, ended };

}  // namespace rankrun::launcher
