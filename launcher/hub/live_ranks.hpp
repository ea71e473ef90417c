// Which of an attempt's ranks still run, in the job that was asked for and in those that it spawned.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "job/orders.hpp"

namespace rankrun::launcher {

// Notices that a rank has ended although the others of its job cannot go on without it. Neither PMIx nor MPI
// would: the others would wait for ever. It does no I/O, and is given the time.

constexpr const char* kCannotContinue =
    "--on-failure continue is for programs that handle a rank's death, as with MPI's ULFM";

class EarlyExits {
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

class LiveRanks {
public:
    void add_job(int job, int ranks);
    /// False unless the rank was live.
    bool retire(ProcId id, bool failed);
    /// For a rank that had failed.
    void revive(ProcId id);
    /// Forgets the spawned jobs that have no live rank, and returns them.
    std::vector<int> take_ended_jobs();

    bool empty() const { return jobs_.empty(); }
    int live() const { return live_; }
    /// Of job 0: those that are live or have finished.
    int sound() const;

    /// Null if there is no such job.
    EarlyExits* early_exits(int job);
    /// EarlyExits's, over the jobs that have live ranks.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Job {
        std::vector<bool> is_live;
        int live = 0, failed = 0;
        EarlyExits early_exits;
    };
    std::map<int, Job> jobs_;
    int live_ = 0;
};

}  // namespace rankrun::launcher
