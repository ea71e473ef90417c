// Builds the plan that --dry-run shows, without starting any rank.
#pragma once

#include "job/spec.hpp"
#include "ranks/placer.hpp"
#include "ranks/plan_view.hpp"

namespace rankrun::launcher {

struct ShownPlan {
    std::vector<info::PlannedRank> ranks;  ///< in ascending order of rank
    std::vector<std::string> warnings;
    std::string note;
    std::string error;  ///< why a node could not be planned; empty if all could

    void add(const ShownPlan& more);
    /// Prints the warnings. Prints the note too, unless the output is JSON, which includes it.
    void say_warnings(const JobSpec& spec) const;
    void fields(auto& io) { io(ranks, warnings, note, error); }
};

ShownPlan plan_of_node(const JobSpec& spec, const Role& role, const os::Environment& inherited,
                       Placer& placer, const Launch& launch, const NodeAssignment& node);

}  // namespace rankrun::launcher
