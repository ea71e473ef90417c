// Notices a rank that exited with 0 although the others cannot go on without it. Neither PMIx nor MPI would:
// the others would wait for ever. It does no I/O, and is given the time.
#pragma once

#include <chrono>
#include <optional>

#include "link/messages.hpp"

namespace rankrun::launcher {

class Desertion {
public:
    using Time = std::chrono::steady_clock::time_point;

    void note(const RankEnded& clean_exit, Time now);
    void note(const FenceReached& fence);
    /// Ranks that use the library hear of a peer's exit themselves, so they need not finalize.
    void excuse_unfinalized() { unfinalized_.reset(); }

    /// What to tell the user, if the ranks that still run are stuck.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Fences {
        int reached = 0;
        std::optional<int> fewest;  // joined by any rank that has exited
        std::string deserter;
    };
    Fences pmix_, pmi1_;
    std::optional<std::pair<Time, std::string>> unfinalized_;
};

}  // namespace rankrun::launcher
