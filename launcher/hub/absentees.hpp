// When ranks fail only because another did not take part in a collective, that other rank is at fault,
// although it has not failed: it hangs, or it has exited with 0. This class finds it, and does no I/O.
#pragma once

#include <set>

#include "hub/failure.hpp"

namespace rankrun::launcher {

class Absentees {
public:
    /// Call this for every rank that ends. Returns true for the first that has timed out, after which the
    /// caller should look at the others.
    bool note(const RankEnded& ended);

    // The exit code of these failures is that of the first rank which waited in vain.
    std::optional<Failure> find_hung(QueryResult look);
    /// `live` is the number of ranks that still run.
    std::optional<Failure> find_early_exit(int live) const;
    /// Returns what a look has found without blaming anyone, as lines for Failure::details.
    const std::string& remark() const { return remark_; }

private:
    std::set<ProcId> waiters_;
    int code_ = 0;
    bool has_timeout_ = false, may_follow_an_exit_ = false;
    std::string remark_;
    std::vector<ProcId> finished_;
    RankEnded first_finished_;
};

}  // namespace rankrun::launcher
