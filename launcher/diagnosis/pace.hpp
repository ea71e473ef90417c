// Finds the slow ranks of a job that makes progress. In a job whose ranks wait for each other, the slow rank
// is the one that waits least. Its share of waiting samples must be lower than the median by a margin that
// matters, by more than chance explains, and in most looks, so that a single checkpoint does not count.
#pragma once

#include <map>

#include "diagnosis/verdict.hpp"

namespace rankrun::launcher {

class Pace {
public:
    void add(const QueryResult& look);
    /// Returns the verdict once further looks would hardly change that, and until then nothing.
    std::optional<Verdict> settled_verdict() const;
    /// Returns the verdict on the looks so far. It is `unknown` if no rank could be sampled.
    Verdict final_verdict() const;

private:
    struct Tally {
        RankLook latest;
        int samples = 0, waiting = 0;
        int looks_behind = 0;  ///< in how many looks it waited clearly less than the median
        bool waits_for_gpu = false, has_moved = false;
        struct Seen {
            int looks = 0;
            std::string text;
        };
        std::map<Handicap::Kind, Seen> handicaps;

        double share() const { return samples == 0 ? 0 : static_cast<double>(waiting) / samples; }
    };

    double usual_share() const;
    double noise(const Tally& rank, double usual) const;
    std::optional<Verdict> find_slow(double least_part_of_looks) const;
    std::optional<Verdict> find_throttled() const;
    bool has(const Tally& rank, Handicap::Kind kind) const;
    bool is_rare(Handicap::Kind kind) const;
    Verdict without_slow_ranks() const;

    std::map<ProcId, Tally> ranks_;
    int looks_ = 0;
    bool stands_still_ = false;  // in the latest look, most ranks stayed in one wait
};

}  // namespace rankrun::launcher
