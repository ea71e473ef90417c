// Keeps UCX from printing what the communicator reports better itself.
//
// UCX logs an error when it touches a peer that is gone, and warnings when a worker is destroyed with
// transfers under way. Both are routine here. Everything else is printed as ever, and so is all of it if
// the user has set UCX_LOG_LEVEL.
#pragma once

#include <string>

namespace rankrun::comm {

/// UCX's log handlers belong to the process, so this lasts as long as that does.
void filter_ucx_log();

/// The last message about a peer that this thread held back, as " (UCX: ...)", or "". Forgets it.
std::string take_ucx_complaint();

/// Drops this thread's UCX warnings and errors while it exists.
class MutedUcxLog {
public:
    MutedUcxLog();
    MutedUcxLog(const MutedUcxLog&) = delete;
    MutedUcxLog& operator=(const MutedUcxLog&) = delete;
    ~MutedUcxLog();
};

}  // namespace rankrun::comm
