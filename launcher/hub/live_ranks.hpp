// Tracks which of an attempt's ranks are still running, both in job 0 and in spawned jobs (LiveRanks), and
// detects ranks that exit while others still need them (EarlyExits). Neither class does any I/O; the caller
// passes in the time.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "job/orders.hpp"

namespace rankrun::launcher {

constexpr const char* kCannotContinue =
    "--on-failure continue is for programs that handle a rank's death, as with MPI's ULFM";

/// Detects that a rank has exited although the other ranks of its job cannot continue without it. Neither
/// PMIx nor MPI detects this, so the other ranks would wait forever.
class EarlyExits {
public:
    /// Records a clean exit, or a failure that the job goes on from. `advice` ends the verdict on a failure.
    void note(const RankEnded& ended, Time now, const std::string& advice = "");
    void note(const FenceReached& fence);
    /// Records that the rank has entered the rankrun library's connect(), which waits for every rank.
    void note_connecting(int rank);

    /// Returns a message for the user if the remaining ranks are stuck.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Fences {
        int reached = 0;
        std::optional<int> fewest;  // the fewest fences that any exited rank had joined
        std::string verdict;
    };
    std::array<Fences, 3> fences_;  // indexed by Protocol
    std::vector<bool> connecting_;  // indexed by rank, up to the highest rank that is connecting
    std::string never_connected_;
    std::optional<std::pair<Time, std::string>> unfinalized_;
};

class LiveRanks {
public:
    void add_job(int job, int ranks, std::vector<bool> services = {}, int sidecars = 0);
    /// Marks the rank as ended. Returns false if it was not live.
    bool retire(ProcId id, bool failed);
    /// Marks a failed rank as live again.
    void revive(ProcId id);
    /// Removes the spawned jobs that have no live rank, and returns their numbers.
    std::vector<int> take_ended_jobs();

    bool empty() const { return jobs_.empty(); }
    int live() const { return live_; }
    /// Returns how many ranks of job 0's world have not failed, that is, are live or have finished.
    int sound() const;
    bool has_only_services() const { return live_services_ > 0 && live_ == live_services_; }
    /// Whether job 0 has services, and all of its other ranks have failed.
    bool have_all_clients_failed() const;

    /// Returns null if there is no such job.
    EarlyExits* early_exits(int job);
    /// These two combine the results of EarlyExits for all jobs that have live ranks.
    std::optional<std::string> verdict(Time now) const;
    std::optional<Time> deadline() const;

private:
    struct Job {
        std::vector<bool> is_live, services;
        int live = 0, world = 0, sound_clients = 0;
        int failed = 0;  // of the world
        EarlyExits early_exits;

        bool is_service(std::size_t rank) const { return rank < services.size() && services[rank]; }
    };
    std::map<int, Job> jobs_;
    int live_ = 0, live_services_ = 0;
};

}  // namespace rankrun::launcher
