// A failure, and how it is put to the user.
#pragma once

#include "job/events.hpp"
#include "job/orders.hpp"

#include <map>

namespace rankrun::launcher {

struct Failure {
    Reason reason = Reason::none;
    int code = 0;
    std::vector<ProcId> ranks;
    std::string host;
    std::string headline;         ///< "rank 5 on node2 (pid 4121, GPU 1) was killed by SIGSEGV after 12.4 s"
    std::string details;          ///< further lines, each after a newline
    std::int64_t error_time = 0;  ///< RankEnded's
    bool lacks_gpu = false;       ///< RankEnded's
    bool counts = true;           ///< against --max-failures
};

Failure failure_of(const RankEnded& ended);
Failure failure_of_node(int launcher, const std::string& host, const std::string& why,
                        std::vector<ProcId> ranks);
/// "rank 5 on node2 (pid 4121, GPU 1)"
std::string rank_text(const RankEnded& ended);
/// As --report spells it.
const char* reason_name(Reason reason);

// Finding the cause when several ranks fail. The first to exit is often not it: a rank that raises an error
// closes its connections on the way out, and its peers are then quicker to die than it is.

/// Whether its last words say that it lost a peer.
bool is_secondary(const RankEnded& ended);

/// The ranks that failed by themselves besides the one that is blamed, with equal endings folded into one.
class OtherFailures {
public:
    /// Passes over one that ended as it did because it was told to stop.
    void note(const RankEnded& ended);
    /// A line for each ending, each after a newline. `blamed_at` is the blamed rank's RankEnded::error_time.
    std::string text(std::int64_t blamed_at) const;

private:
    struct Ending {
        std::vector<ProcId> ranks;
        std::string what, line;
        std::int64_t error_time = 0;  // the earliest
        bool secondary = false;
    };
    std::map<std::string, Ending> endings_;  // by all that they say but for numbers
};

}  // namespace rankrun::launcher
