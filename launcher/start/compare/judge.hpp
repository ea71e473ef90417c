// What --each-pair and --each-node have in common: a judge asks for rounds of runs, takes their results, and
// names what is at fault. All decisions are pure functions of the results so far.
//
// A run is poor if all of its tries failed, or if its best try is more than a quarter worse than the typical
// value. No finding counts until it has been retested.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "job/record.hpp"

namespace rankrun::launcher {

/// The nodes of one run. The first has rank 0. A run on a single node names that node twice.
using NodePair = std::pair<int, int>;
using Round = std::vector<NodePair>;  ///< no node is in two runs of a round

struct Findings {
    int code = 0;
    Record record;  ///< the last record of the report
};

class Judge {
public:
    /// A value within `slack` of the typical one is never poor.
    Judge(int nodes, bool lower_is_better, double slack)
        : nodes_(nodes), lower_is_better_(lower_is_better), slack_(slack) {}
    virtual ~Judge() = default;

    virtual std::vector<Round> first_rounds() const = 0;
    /// Records the result of one try. An empty `value` means that the try failed. `results` is how many
    /// numbers it printed.
    void note(NodePair pair, std::optional<double> value, int results = 0);
    /// Returns the rounds to run next. Call this after the first rounds, and again after running the rounds
    /// that it returns, until it returns none.
    std::vector<Round> retests();
    /// Call this only after retests() has returned no more rounds.
    virtual Findings findings(const std::vector<std::string>& hosts) const = 0;

    /// Returns nothing if no run has worked.
    std::optional<double> typical() const { return typical_; }
    /// Returns the poor runs, except those that include a node in `apart_from`.
    std::vector<NodePair> poor_pairs(const std::set<int>& apart_from = {}) const;
    std::optional<double> best(NodePair pair) const { return trials_.at(pair).best; }

protected:
    struct Trial {
        std::optional<double> best;
        std::vector<std::optional<double>> values;  ///< of each try
        bool failed = false;
        int results = 0;  ///< the most that a try has printed

        bool is_settled() const { return values.size() >= (best ? 3U : 2U); }
    };
    /// Returns the runs that the findings still depend on.
    virtual std::set<NodePair> unsettled() const = 0;
    /// Whether runs can slow each other down, as they do through a network.
    virtual bool may_retest_alone() const { return true; }
    bool is_poor_beside(double value, double other) const;
    bool is_poor(std::optional<double> value) const;
    bool is_poor(const Trial& trial) const { return is_poor(trial.best); }
    /// Describes what is wrong with these runs: "is slow (5.9, against 940)", or "fails".
    std::string describe_fault(const std::vector<NodePair>& pairs) const;

    int nodes_;
    std::map<NodePair, Trial> trials_;

private:
    bool better(double a, double b) const { return lower_is_better_ ? a < b : a > b; }
    std::optional<double> find_typical() const;

    bool lower_is_better_;
    double slack_;
    std::optional<double> typical_;
};

/// Returns "node1 with node2", or "node1" for a run on one node.
std::string name_of(NodePair pair, const std::vector<std::string>& hosts);

}  // namespace rankrun::launcher
