// Notices a rank that exited with 0 although the others cannot go on without it. Neither PMIx nor MPI would:
// the others would wait for ever. It does no I/O, and is given the time.
#pragma once

#include <optional>
#include <set>

#include "job/orders.hpp"

namespace rankrun::launcher {

class Desertion {
public:
    void note(const RankEnded& clean_exit, Time now);
    void note(const FenceReached& fence);
    /// The rank is in the library's connect(), which waits for every rank.
    void note_connecting(int rank) { connecting_.insert(rank); }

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
    std::set<int> connecting_;
    std::string never_connected_;
    std::optional<std::pair<Time, std::string>> unfinalized_;
};

}  // namespace rankrun::launcher
