// Describes a failure of ranks or of a node, and builds the text that explains it to the user.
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
    /// For example, "rank 5 on node2 (pid 4121, GPU 1) was killed by SIGSEGV after 12.4 s".
    std::string headline;
    std::string details;          ///< further lines, each preceded by a newline
    std::int64_t error_time = 0;  ///< copied from RankEnded
    bool lacks_gpu = false;       ///< copied from RankEnded
    bool counts = true;           ///< whether it counts towards --max-failures
    std::string error_line;       ///< the line of the rank's that best explains it
};

Failure failure_of(const RankEnded& ended);
Failure failure_of_node(int launcher, const std::string& host, const std::string& why,
                        std::vector<ProcId> ranks);
/// Returns a description such as "rank 5 on node2 (pid 4121, GPU 1)".
std::string rank_text(const RankEnded& ended);
/// Returns the reason's name as --report writes it.
const char* reason_name(Reason reason);

// The rest of this file finds the root cause when several ranks fail. The first rank to exit is often not the
// cause: a rank that raises an error closes its connections while it shuts down, and its peers then die
// before it does.

/// Returns whether the rank failed only because it lost a peer or waited for one, judging by its recorded
/// error or its stderr tail.
bool is_secondary(const RankEnded& ended);

/// Collects the ranks, other than the blamed one, that failed on their own. Ranks that ended in the same way
/// are grouped.
class OtherFailures {
public:
    /// Adds a rank, unless it ended cleanly or only because it was told to stop.
    void note(const RankEnded& ended);
    /// Returns one line for each group, each preceded by a newline.
    std::string text(const Failure& blamed) const;

private:
    struct Ending {
        std::vector<ProcId> ranks;
        std::string what, line;
        std::int64_t error_time = 0;  // the earliest among these ranks
        bool secondary = false;
    };
    /// The key is the job, how the rank ended, and its error line with the digits removed.
    std::map<std::string, Ending> endings_;
};

}  // namespace rankrun::launcher
