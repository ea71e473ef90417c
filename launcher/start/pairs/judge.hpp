// Which pairs of nodes to run next, and who is at fault: a pure function of the results so far.
//
// First every pair runs once, in rounds of disjoint pairs, and each node has rank 0 in half of its own. A
// pair is poor if its best try failed, or is a quarter short of what is typical. That rises if retests show
// that pairs got in each other's way.
//
// A benchmark may send one way only, so a node is judged apart as the first of its pairs and as the second.
// It is a suspect if in either place two or more of its pairs with other good nodes are poor, and those are
// most of them. Nothing counts until it has been tried again: three of a suspect's pairs, and every other
// poor pair, whose two nodes must also have met enough others to show that the link is at fault.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "job/record.hpp"

namespace rankrun::launcher {

using NodePair = std::pair<int, int>;  ///< the first has rank 0
using Round = std::vector<NodePair>;   ///< no node is in two

std::vector<Round> all_pairs_in_rounds(int nodes);

class PairJudge {
public:
    /// A value within `slack` of the typical one is never poor.
    PairJudge(int nodes, bool lower_is_better, double slack)
        : nodes_(nodes), lower_is_better_(lower_is_better), slack_(slack) {}

    /// No value is a failure.
    void note(NodePair pair, std::optional<double> value);
    /// Call it once every pair has run, and again after the rounds that it gives, until there are none.
    std::vector<Round> retests();

    /// None if no pair has worked.
    std::optional<double> typical() const { return typical_; }
    std::set<int> suspects() const;
    /// `apart_from` the pairs of those nodes.
    std::vector<NodePair> poor_pairs(const std::set<int>& apart_from = {}) const;
    /// Those that failed, and then worked.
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
    /// By node, as the first and as the second.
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

// What --each-pair concludes, in words.

struct PairsVerdict {
    int code = 0;
    Record record;  ///< pairs_ended
};

/// For a judge that has asked for all of its retests.
PairsVerdict verdict_of(const PairJudge& judge, const std::vector<std::string>& hosts);

}  // namespace rankrun::launcher
