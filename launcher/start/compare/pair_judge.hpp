// The judge of --each-pair. It decides which pairs of nodes to run next, and which nodes or links are at
// fault.
//
// First, every pair runs once, in rounds of disjoint pairs. Each node has rank 0 in half of its pairs. The
// typical value improves if retests show that concurrent pairs slowed each other down.
//
// A benchmark may send in one direction only, so a node is judged separately as the first node of its pairs
// and as the second. It is a suspect if, in either position, at least two of its pairs with good nodes are
// poor, and those are the majority.
//
// For a suspect, three of its poor pairs run again. Every poor pair without a suspect runs again too, and
// both of its nodes must have run with enough other nodes to show that the link is at fault.
#pragma once

#include <array>

#include "start/compare/judge.hpp"

namespace rankrun::launcher {

std::vector<Round> all_pairs_in_rounds(int nodes);

class PairJudge : public Judge {
public:
    using Judge::Judge;

    std::vector<Round> first_rounds() const override { return all_pairs_in_rounds(nodes_); }
    Findings findings(const std::vector<std::string>& hosts) const override;
    std::set<int> suspects() const;

private:
    struct Tally {
        int tried = 0, poor = 0;
    };
    /// Returns two tallies for each node: as the first node of a pair, and as the second. Pairs that include
    /// one of the `suspects` are not counted.
    std::vector<std::array<Tally, 2>> tallies(const std::set<int>& suspects) const;
    std::set<NodePair> unsettled() const override;
};

}  // namespace rankrun::launcher
