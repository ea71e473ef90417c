// The failures that a job of independent ranks outlives. This class decides what is said about them, and when
// the failed ranks' tasks may exit. It does no I/O.
//
// A task exits only after the message about its failure, because srun --kill-on-bad-exit then kills the hub
// too. The first failure is described in full, and the next few get a line each. A rank that only lost a peer
// is not named, unless no other failure arrives in time.
#pragma once

#include "hub/failure.hpp"

namespace rankrun::launcher {

class OutlivedFailures {
public:
    /// A secondary failure is held until `hold_until` at the latest.
    void add(const RankEnded& ended, Time hold_until);
    void add(const Failure& failure) { to_name_.push_back(failure); }

    struct Due {
        std::vector<std::string> messages;
        std::vector<int> ranks;  ///< whose tasks may exit once the messages are printed
    };
    /// `live` is the number of ranks that still run.
    Due take_due(Time now, int live);
    std::optional<Time> deadline() const { return held_until_; }
    /// Returns the exit code of the first failure that was named.
    std::optional<int> code() const { return code_; }

private:
    std::vector<Failure> to_name_;
    std::optional<Failure> secondary_;
    std::optional<Time> held_until_;
    std::vector<int> held_, free_;
    std::optional<int> code_;
    int named_ = 0;
};

}  // namespace rankrun::launcher
