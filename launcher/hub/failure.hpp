// A failure, and how it is put to the user.
#pragma once

#include "job/orders.hpp"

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
/// Of the group that is likeliest to hold up the rest.
Failure failure_of_stall(const std::vector<StackGroup>& groups, Duration limit);

/// "rank 5 on node2 (pid 4121, GPU 1)"
std::string rank_text(const RankEnded& ended);
/// As --report spells it.
const char* reason_name(Reason reason);

}  // namespace rankrun::launcher
