// Notices that a rank has ended although the others of its job cannot go on without it. Neither PMIx nor MPI
// would: the others would wait for ever. It does no I/O, and is given the time.
#pragma once

#include <optional>
#include <vector>

#include "job/orders.hpp"

namespace rankrun::launcher {

constexpr const char* kCannotContinue =
    "--on-failure continue is for programs that handle a rank's death, as with MPI's ULFM";

class Desertion {
public:
    /// For a clean exit, or a failure under --on-failure continue.
    void note(const RankEnded& ended, Time now);
    void note(const FenceReached& fence);
    /// The rank is in the library's connect(), which waits for every rank.
    void note_connecting(int rank);

    /// What to tell the user, if the ranks that still run are stuck.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Fences {
        int reached = 0;
        std::optional<int> fewest;  // joined by any rank that has exited
        std::string verdict;
    };
    std::array<Fences, 3> fences_;  // by protocol
    std::vector<bool> connecting_;  // by rank, up to the last that is
    std::string never_connected_;
    std::optional<std::pair<Time, std::string>> unfinalized_;
};

}  // namespace rankrun::launcher
