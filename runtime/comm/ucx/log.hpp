// Suppresses the UCX log messages about conditions that the communicator reports better itself.
//
// UCX logs an error when it contacts a peer that is gone, and warnings when a worker is destroyed with
// transfers in progress. Both are routine here. All other messages are printed as usual, and nothing is
// suppressed if the user has set UCX_LOG_LEVEL.
#pragma once

#include <string>

namespace rankrun::comm {

/// Installs the filter. UCX's log handlers are process-wide, so it stays until the process ends.
void filter_ucx_log();

/// Returns and clears the last message about a peer that was suppressed in this thread. The result has the
/// form " (UCX: ...)", or is empty.
std::string take_ucx_complaint();

/// While it exists, drops the UCX warnings and errors of the calling thread.
class MutedUcxLog {
public:
    MutedUcxLog();
    MutedUcxLog(const MutedUcxLog&) = delete;
    MutedUcxLog& operator=(const MutedUcxLog&) = delete;
    ~MutedUcxLog();
};

}  // namespace rankrun::comm
