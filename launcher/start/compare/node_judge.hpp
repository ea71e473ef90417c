// The judge of --each-node. All nodes run at once, and those that are poor run again.
#pragma once

#include "start/compare/judge.hpp"

namespace rankrun::launcher {

class NodeJudge : public Judge {
public:
    using Judge::Judge;

    std::vector<Round> first_rounds() const override;
    Findings findings(const std::vector<std::string>& hosts) const override;

private:
    std::set<NodePair> unsettled() const override;
    bool may_retest_alone() const override { return false; }
    /// Returns how many results most nodes print, or 0 if they do not agree.
    int usual_results() const;
    bool is_far_ahead(const Trial& trial) const;
};

}  // namespace rankrun::launcher
