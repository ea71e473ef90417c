// The id of a process within an attempt, which does not depend on the launcher that runs it.
#pragma once

#include <compare>

namespace rankrun::launcher {

/// In a list of processes, this rank number stands for all ranks of a job.
constexpr int kEveryRank = -1;

struct ProcId {
    int job = 0;  ///< 0 for the ranks that the command line asks for; spawned jobs are numbered from 1
    int rank = 0;
    auto operator<=>(const ProcId&) const = default;  // NOLINT(*-use-nullptr): it compares with a literal 0
    void fields(auto& io) { io(job, rank); }
};

/// What a launcher can observe a rank doing. The first three values refer to the control socket, which the
/// rankrun library connects to.
enum class RankSign { connected, heard, disconnected, stopped, continued, ended };

}  // namespace rankrun::launcher
