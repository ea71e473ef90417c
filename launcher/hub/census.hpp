// Which of an attempt's ranks still run, in the job that was asked for and in those that it spawned.
#pragma once

#include <map>

#include "hub/desertion.hpp"

namespace rankrun::launcher {

class Census {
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
    Desertion* desertion(int job);
    /// Desertion's, over the jobs that have live ranks.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Job {
        std::vector<bool> is_live;
        int live = 0, failed = 0;
        Desertion desertion;
    };
    std::map<int, Job> jobs_;
    int live_ = 0;
};

}  // namespace rankrun::launcher
