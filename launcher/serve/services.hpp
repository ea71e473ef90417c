// What the servers that ranks talk to have in common.
#pragma once

#include "serve/hub_calls.hpp"

namespace rankrun::launcher {

/// How a server reaches the rest of the agent. All are called on the loop.
struct ServerHooks {
    HubCalls& hub;
    /// The rank has failed, although its process may still run.
    std::function<void(ProcId, Reason reason, int code, const std::string& what)> fail_rank;
    /// Adds to a rank's stdout or stderr. False if there is no room, or that output is closed.
    std::function<bool(ProcId, int stream, std::string text)> print;
    /// 0 if it does not run.
    std::function<int(ProcId)> pid_of;
    /// A rank has asked for its job's name in PMI, after which MPICH names its shared memory.
    std::function<void(const std::string& name)> on_pmi_name;
    /// For --hang-timeout: what a rank has shown of itself, and how often it should send a heartbeat; 0 for
    /// never.
    std::function<void(ProcId, RankSign)> on_sign;
    Duration heartbeat{0};

    /// For MPI_Abort and its kin.
    void abort(ProcId id, int status, std::string message) const {
        constexpr std::size_t kLongest = 200;
        message.resize(std::min({message.size(), message.find('\n'), kLongest}));
        const int code =
            (status & 0xff) == 0 && status != 0 ? 1 : status & 0xff;  // 256 must not read as success
        fail_rank(
            id, Reason::abort, code,
            "aborted with code " + std::to_string(status) + (message.empty() ? "" : " (" + message + ")"));
    }
};

/// The job that a server serves. What it refers to outlives the server.
struct ServedJob {
    const Launch& launch;
    const NodeAssignment& node;  ///< this launcher's, which may hold no rank
    const std::vector<App>& apps;

    ProcId id(int rank) const { return {launch.job, rank}; }
};

/// How far a rank got with a protocol.
struct Progress {
    int fences = 0;  ///< over the whole job
    bool unfinalized = false;
};

}  // namespace rankrun::launcher
