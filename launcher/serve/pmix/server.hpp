// Hosts the OpenPMIx server library. A process can run only one such server. It is never finalized, because
// finalizing sometimes hangs or crashes after a client has been killed. Instead, the agent removes the
// server's files and exits with _exit().
//
// The library is loaded when the first client connects. An attempt's jobs are registered with it when the
// first client of that attempt connects. Until then, the hub's orders for the library are queued here.
#pragma once

#include <map>
#include <rankrun/placement/plan.hpp>

#include "io/event_loop.hpp"
#include "ranks/job_folders.hpp"
#include "serve/pmix/disconnects.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

constexpr const char* kPmixServerNamespace = "rankrun";

/// The security module of both the server and its clients. Any other module makes clients look for MUNGE.
constexpr const char* kPmixSecurity = "native";

/// Returns the node name that PMIx sees. Each launcher is a separate node to PMIx, because data that is put
/// for "this node" never leaves the server that received it.
std::string pmix_node_name(const NodeAssignment& node);
/// Returns the namespace of `job`, which may be any job of the same attempt as `launch`.
std::string pmix_namespace_of(const Launch& launch, int job);

/// Removes the variables of an enclosing PMIx server from this process. Call it before any thread starts.
void prepare_environment_for_pmix_server();

struct PmixJob : ServedJob {
    const placement::Plan& plan;
    /// Called for each PMIx_Finalize(), before the client gets its reply.
    std::function<void(int rank)> on_finalized;
    int client_version = 0;  ///< the newest major PMIx version among the job's local clients
};

class PmixServer {
public:
    PmixServer(EventLoop& loop, JobFolders& folders, ServerHooks hooks)
        : loop_(loop), folders_(folders), hooks_(std::move(hooks)) {}

    /// Adds a job. Every job of the attempt must be added, even one without local ranks, because clients may
    /// ask about its ranks.
    void add(PmixJob job);
    /// Makes the library free a job, whose clients must be gone. Late upcalls for that job do not reach the
    /// hub.
    void remove(int job);
    /// Starts the server if necessary, and returns the port that `client` can connect to. `topology` is an
    /// hwloc_topology_t that must stay valid until the process exits.
    std::uint16_t open(ProcId client, int version, void* topology);

    /// Returns the object that the proxies of all jobs share.
    PmixDisconnects& disconnects() { return disconnects_; }

    /// Returns whether a client of this attempt has connected.
    bool serves() const { return registered_; }

    void execute(const ModexRequest& request);
    void execute(const RanksDied& died);

    // The upcalls use these accessors.
    EventLoop& loop() const { return loop_; }
    const ServerHooks& hooks() const { return hooks_; }
    const std::map<int, PmixJob>& jobs() const { return jobs_; }
    /// Returns null if the namespace belongs to no job of this attempt.
    const PmixJob* job_named(std::string_view pmix_namespace) const;

private:
    void start(const NodeAssignment& node);
    void register_job(const PmixJob& job);
    std::string folder_of(const Launch& launch) const;

    EventLoop& loop_;
    JobFolders& folders_;
    ServerHooks hooks_;
    PmixDisconnects disconnects_{loop_};
    void* topology_ = nullptr;  // set once the library is running
    std::uint16_t port_ = 0;
    std::map<int, PmixJob> jobs_;
    bool registered_ = false;  // whether the jobs are registered with the library
    std::vector<std::variant<ModexRequest, RanksDied>> waiting_;
};

}  // namespace rankrun::launcher
