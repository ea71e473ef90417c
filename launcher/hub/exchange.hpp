// Handles everything that an attempt's ranks request from each other through the hub: fences, direct modex,
// published names, and spawning new jobs. The class does no I/O; the caller passes in the time.
//
// A spawned job goes through these states:
//
//     requested  --it can be laid out------->  launched
//     launched   --its launchers are ready-->  running
//     running    --its last rank has ended-->  over
//
// A job that is refused before it runs is also over, and the rank that requested it gets an error. Each link
// delivers its messages in order, so every launcher has the Launch before any rank learns of the job.
#pragma once

#include <unordered_map>

#include "hub/fences.hpp"
#include "hub/names.hpp"
#include "hub/outputs.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

class Exchange {
public:
    /// `options`, `table` and `outputs` must outlive this object. `on_spawned` is called when a spawned job
    /// starts running.
    Exchange(const HubOptions& options, LauncherTable& table, HubOutputs& outputs,
             std::function<void(const Spawned&)> on_spawned);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;

    /// Begins an attempt with the Launch of its job 0, and discards the previous attempt's state.
    void begin(const Launch& first);
    void set_endpoints(const Endpoints& made) {
        first_.endpoints = {.pmix_namespace = made.pmix_namespace, .master_host = made.master_host};
    }
    /// Refuses all pending and future spawn requests. Call it when the ranks are being stopped.
    void close();

    void take(int launcher, Fence& share, Time now);
    void take(int launcher, const ModexRequest& request, Time now);
    void take(int launcher, const ModexReply& reply, Time now);
    void take(int launcher, Question& question, Time now);
    void take(int launcher, const JobReady& ready, Time now);
    void tick(Time now);
    std::optional<Time> deadline() const;

    void note_respawn(int rank) { ++running_[node_of({0, rank})->launcher]; }
    /// Records that `spare` has taken over a node assignment in job 0.
    void reassign(const Layout& layout, int spare);
    void note_end(int launcher, ProcId rank);
    void note_loss(int launcher);
    void end_job(int job);

    void send_to_owner(ProcId rank, Order order) const;
    /// Returns the node assignment that contains the rank, or null if there is no such rank.
    const NodeAssignment* node_of(ProcId rank) const;
    /// Returns the ranks of each of these launchers, across all jobs.
    std::map<int, std::vector<ProcId>> ranks_of(const std::vector<int>& launchers) const;
    /// Returns a lost launcher that a fence is still waiting for, if there is one.
    std::optional<int> missed_launcher() const;

private:
    struct Pending {
        Asker asker;
        Launch launch;
        std::set<int> awaited;
        Time deadline;
    };

    void spawn(const Asker& asker, SpawnJob request, Time now);
    void give_up(int job, const std::string& why);
    void refuse(const Asker& asker, const std::string& why);
    void reply(const Asker& asker, Answer answer) const;

    const HubOptions& options_;
    LauncherTable& table_;
    HubOutputs& outputs_;
    std::function<void(const Spawned&)> on_spawned_;
    /// The parts of job 0's Launch that spawned jobs inherit.
    Launch first_;
    Layouts layouts_;
    std::map<int, std::vector<App>> apps_;  // indexed by job
    std::map<int, Pending> pending_;        // indexed by job, which also sorts them by deadline
    std::unordered_map<int, int> running_;  // the number of running ranks on each launcher
    std::set<int> lost_;
    Fences fences_;
    Names names_;
    /// Job numbers are not reused after a restart, so that files and reports can tell the jobs apart.
    int last_job_ = 0;
    bool open_ = false;
};

}  // namespace rankrun::launcher
