// Decides which pairs of nodes to run next, and which nodes or links are at fault. All decisions are pure
// functions of the results so far.
//
// First, every pair runs once, in rounds of disjoint pairs. Each node has rank 0 in half of its pairs. A pair
// is poor if all of its tries failed, or if its best try is more than a quarter worse than the typical value.
// The typical value improves if retests show that concurrent pairs slowed each other down.
//
// A benchmark may send in one direction only, so a node is judged separately as the first node of its pairs
// and as the second. It is a suspect if, in either position, at least two of its pairs with good nodes are
// poor, and those are the majority.
//
// No finding counts until it has been retested. For a suspect, three of its poor pairs run again. Every poor
// pair without a suspect runs again too, and both of its nodes must have run with enough other nodes to show
// that the link is at fault.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "job/record.hpp"

namespace rankrun::launcher {

using NodePair = std::pair<int, int>;  ///< the first node has rank 0
using Round = std::vector<NodePair>;   ///< no node is in two pairs of a round

std::vector<Round> all_pairs_in_rounds(int nodes);

class PairJudge {
public:
    /// A value within `slack` of the typical one is never poor.
    PairJudge(int nodes, bool lower_is_better, double slack)
        : nodes_(nodes), lower_is_better_(lower_is_better), slack_(slack) {}

    /// Records the result of one try. An empty `value` means that the try failed.
    void note(NodePair pair, std::optional<double> value);
    /// Returns the rounds to run next. Call this once every pair has run, and again after running the rounds
    /// that it returns, until it returns none.
    std::vector<Round> retests();

    /// Returns nothing if no pair has worked.
    std::optional<double> typical() const { return typical_; }
    std::set<int> suspects() const;
    /// Returns the poor pairs, except those that include a node in `apart_from`.
    std::vector<NodePair> poor_pairs(const std::set<int>& apart_from = {}) const;
    /// Returns the pairs that failed in one try and worked in another.
    std::vector<NodePair> unsteady_pairs() const;
    std::optional<double> best(NodePair pair) const { return trials_.at(pair).best; }

private:
    struct Trial {
        std::optional<double> best;
        int tries = 0;
        bool failed = false;
    };
    struct Tally {
        int tried = 0, poor = 0;
    };
    /// Returns two tallies for each node: as the first node of a pair, and as the second. Pairs that include
    /// one of the `suspects` are not counted.
    std::vector<std::array<Tally, 2>> tallies(const std::set<int>& suspects) const;
    bool better(double a, double b) const { return lower_is_better_ ? a < b : a > b; }
    bool is_poor(const Trial& trial) const;
    std::optional<double> find_typical() const;
    std::set<NodePair> unsettled() const;

    int nodes_;
    bool lower_is_better_;
    double slack_;
    std::map<NodePair, Trial> trials_;
    std::optional<double> typical_;
};

// The conclusion of --each-pair: its exit code, and its findings.
struct PairsVerdict {
    int code = 0;
    Record record;  ///< the report's pairs_ended record
};

/// Call this only after judge.retests() has returned no more rounds.
PairsVerdict verdict_of(const PairJudge& judge, const std::vector<std::string>& hosts);

}  // namespace rankrun::launcher
