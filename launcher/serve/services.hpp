// Types that are shared by all the servers that ranks talk to.
#pragma once

#include "serve/hub_calls.hpp"

namespace rankrun::launcher {

/// The callbacks through which a server reaches the rest of the agent. All are called on the event loop.
struct ServerHooks {
    HubCalls& hub;
    /// Reports that a rank has failed, although its process may still be running.
    std::function<void(ProcId, Reason reason, int code, const std::string& what)> fail_rank;
    /// Appends text to a rank's stdout or stderr. Returns false if there is no room, or if that stream is
    /// closed.
    std::function<bool(ProcId, int stream, std::string text)> print;
    /// Returns a rank's pid, or 0 if the rank is not running.
    std::function<int(ProcId)> pid_of;
    /// Reports that a rank has asked for its job's PMI name. MPICH names its shared memory after that name.
    std::function<void(const std::string& name)> on_pmi_name;
    /// These two are for --hang-timeout. `on_sign` reports what a rank was seen to do. `heartbeat` is how
    /// often a rank should send a heartbeat, or 0 for never.
    std::function<void(ProcId, RankSign)> on_sign;
    Duration heartbeat{0};

    /// Fails a rank that has called MPI_Abort or a similar function.
    void abort(ProcId id, int status, std::string message) const {
        constexpr std::size_t kLongest = 200;
        message.resize(std::min({message.size(), message.find('\n'), kLongest}));
        // An exit code has 8 bits, and a status such as 256 must not turn into success.
        const int code = (status & 0xff) == 0 && status != 0 ? 1 : status & 0xff;
        fail_rank(
            id, Reason::abort, code,
            "aborted with code " + std::to_string(status) + (message.empty() ? "" : " (" + message + ")"));
    }
};

/// The job that a server serves. The objects that it refers to outlive the server.
struct ServedJob {
    const Launch& launch;
    const NodeAssignment& node;  ///< this launcher's node assignment, which may have no ranks
    const std::vector<App>& apps;

    ProcId id(int rank) const { return {launch.job, rank}; }
};

/// How far a rank got with a protocol.
struct Progress {
    int fences = 0;  ///< how many whole-job fences the rank entered
    bool unfinalized = false;
};

}  // namespace rankrun::launcher
