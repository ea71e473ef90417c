// The OpenPMIx server library, hosted. A process can hold one, and it is never finalized: that hangs or
// crashes now and then once a client has been killed. The agent removes its files and leaves with _exit().
//
// The library is loaded when the first client connects, and hears of an attempt's jobs when the first of that
// attempt does. Until then, what the hub has for it waits here.
#pragma once

#include <map>
#include <rankrun/placement/plan.hpp>

#include "io/event_loop.hpp"
#include "ranks/job_folders.hpp"
#include "serve/pmix/disconnects.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

constexpr const char* kPmixServerNamespace = "rankrun";

/// For the server and its clients alike: any other security module makes clients look for MUNGE.
constexpr const char* kPmixSecurity = "native";

/// To PMIx each launcher is a node, since data for "this node" never leaves the server that it was put in.
std::string pmix_node_name(const NodeAssignment& node);
/// Of any job of that launch's attempt.
std::string pmix_namespace_of(const Launch& launch, int job);

/// Drops an outer server's variables from this process. Call it before any thread starts.
void prepare_environment_for_pmix_server();

struct PmixJob : ServedJob {
    const placement::Plan& plan;
    /// Hears of each PMIx_Finalize() before its caller does.
    std::function<void(int rank)> on_finalized;
    int client_version = 0;  ///< the newest major version among its clients here
};

class PmixServer {
public:
    PmixServer(EventLoop& loop, JobFolders& folders, ServerHooks hooks)
        : loop_(loop), folders_(folders), hooks_(std::move(hooks)) {}

    /// Every job of the attempt, also those with no rank here, whose ranks may be asked about.
    void add(PmixJob job);
    /// Has the library free a job, whose clients must be gone. Nothing late from it reaches the hub.
    void remove(int job);
    /// Where that client can connect. `topology` is an hwloc_topology_t that outlives the process.
    std::uint16_t open(ProcId client, int version, void* topology);

    /// For the gates of all jobs.
    PmixDisconnects& disconnects() { return disconnects_; }

    /// Whether a client of this attempt has come.
    bool serves() const { return registered_; }

    void execute(const ModexRequest& request);
    void execute(const RanksDied& died);

    // For the upcalls.
    EventLoop& loop() const { return loop_; }
    const ServerHooks& hooks() const { return hooks_; }
    const std::map<int, PmixJob>& jobs() const { return jobs_; }
    /// Null if it is none of this attempt's.
    const PmixJob* job_named(std::string_view pmix_namespace) const;

private:
    void start(const NodeAssignment& node);
    void register_job(const PmixJob& job);
    std::string folder_of(const Launch& launch) const;

    EventLoop& loop_;
    JobFolders& folders_;
    ServerHooks hooks_;
    PmixDisconnects disconnects_{loop_};
    void* topology_ = nullptr;  // once the library runs
    std::uint16_t port_ = 0;
    std::map<int, PmixJob> jobs_;
    bool registered_ = false;  // the jobs are
    std::vector<std::variant<ModexRequest, RanksDied>> waiting_;
};

}  // namespace rankrun::launcher
