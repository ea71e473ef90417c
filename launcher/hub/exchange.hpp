// All that an attempt's ranks ask of each other through the hub: fences, direct modex, names and new jobs.
// It does no I/O, and is given the time. A spawned job goes through these states:
//
//     asked for --it can be laid out--> launched --its launchers are ready--> running --no rank left--> over
//
// One that is refused on the way is over too, and the rank that asked gets an error. Every launcher has the
// Launch before any rank knows of the job, since each link keeps its order.
#pragma once

#include <unordered_map>

#include "hub/fences.hpp"
#include "hub/names.hpp"
#include "hub/outputs.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

class Exchange {
public:
    /// The first three must outlive it. `on_spawned` is called when a spawned job begins to run.
    Exchange(const HubOptions& options, LauncherTable& table, HubOutputs& outputs,
             std::function<void(const Spawned&)> on_spawned);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;

    /// Forgets the attempt before.
    void begin(const Launch& first);
    void set_endpoints(const Endpoints& made) {
        first_.endpoints = {.pmix_namespace = made.pmix_namespace, .master_host = made.master_host};
    }
    /// The ranks are being stopped, so no job is started any more.
    void close();

    void take(int launcher, Fence& share, Time now);
    void take(int launcher, const ModexRequest& request, Time now);
    void take(int launcher, const ModexReply& reply, Time now);
    void take(int launcher, Question& question, Time now);
    void take(int launcher, const JobReady& ready, Time now);
    void tick(Time now);
    std::optional<Time> deadline() const;

    void note_respawn(int rank) { ++running_[node_of({0, rank})->launcher]; }
    /// A spare has taken over a seat.
    void reassign(const Layout& layout, int spare);
    void note_end(int launcher, ProcId rank);
    void note_loss(int launcher);
    void end_job(int job);

    void send_to_owner(ProcId rank, Order order) const;
    /// Null if there is no such rank.
    const NodeAssignment* node_of(ProcId rank) const;
    /// Those of all jobs, for each of these launchers.
    std::map<int, std::vector<ProcId>> ranks_of(const std::vector<int>& launchers) const;
    /// A lost launcher that a fence waits for.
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
    Launch first_;  // as much of it as spawned jobs take over
    Layouts layouts_;
    std::map<int, std::vector<App>> apps_;  // by job
    std::map<int, Pending> pending_;        // by job, and so by deadline
    std::unordered_map<int, int> running_;  // by launcher
    std::set<int> lost_;
    Fences fences_;
    Names names_;
    int last_job_ = 0;  // numbers are not used again after a restart, so files and reports tell jobs apart
    bool open_ = false;
};

}  // namespace rankrun::launcher
