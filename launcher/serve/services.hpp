// What the servers that ranks talk to have in common.
#pragma once

#include <functional>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// How a server reaches the rest of the agent. All are called on the loop.
struct ServerHooks {
    std::function<void(Event)> to_hub;
    /// The rank has failed, although its process may still run.
    std::function<void(int rank, Reason reason, int code, const std::string& what)> fail_rank;
    /// Adds to a rank's stdout or stderr. False if there is no room, or that output is closed.
    std::function<bool(int rank, int stream, std::string text)> print;

    /// For MPI_Abort and its kin.
    void abort(int rank, int status, const std::string& message) const {
        const int code =
            (status & 0xff) == 0 && status != 0 ? 1 : status & 0xff;  // 256 must not read as success
        fail_rank(
            rank, Reason::abort, code,
            "aborted with code " + std::to_string(status) + (message.empty() ? "" : " (" + message + ")"));
    }
};

/// How far a rank got with PMIx or PMI-1.
struct Progress {
    int fences = 0;  ///< over the whole job
    bool unfinalized = false;
};

}  // namespace rankrun::launcher
