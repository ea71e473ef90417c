// Checks the guess of --gpu-visibility auto against the running ranks. A wrong guess often causes no error:
// Lightning trains one model for each rank if it sees one GPU, and a program that uses device 0 crowds onto
// one GPU if it sees all. So the job must be stopped if
//
// - a Python process of a rank that sees only its own GPUs has loaded PyTorch; or
// - a rank that sees all GPUs has none of its memory on its own, and some on a GPU that is busy. This must
//   last for 5 s, because PyTorch programs often touch device 0 before they select their own.
//
// A look reads all of /proc, so looks become rarer as the job goes on.
#pragma once

#include <map>
#include <rankrun/placement/health.hpp>
#include <set>

#include "job/options.hpp"

namespace rankrun::launcher {

class VisibilityCheck {
public:
    struct Rank {
        int rank = 0;
        pid_t pid = 0;
        GpuVisibility guess = GpuVisibility::own;
        std::set<int> gpus;
    };

    /// Returns the message with which to stop the job, or "" if it may go on. `use` is needed only for ranks
    /// that see all GPUs. This call may block.
    std::string look(const std::vector<Rank>& ranks, const std::map<int, placement::GpuUse>& use);
    /// Returns how long to wait before the next look.
    Duration pause() const;

private:
    Time began_ = Clock::now();
    std::map<int, Time> misplaced_since_;  // by rank
};

}  // namespace rankrun::launcher
