// --dry-run: the plan, with no rank started.
#pragma once

#include "job/spec.hpp"
#include "ranks/placer.hpp"
#include "ranks/plan_view.hpp"

namespace rankrun::launcher {

struct ShownPlan {
    std::vector<info::PlannedRank> ranks;  ///< ascending
    std::vector<std::string> warnings;
    std::string note;
    std::string error;  ///< why a node has none

    void add(const ShownPlan& more);
    /// All but what JSON holds itself.
    void say_warnings(const JobSpec& spec) const;
    void fields(auto& io) { io(ranks, warnings, note, error); }
};

ShownPlan plan_of_node(const JobSpec& spec, const Role& role, const os::Environment& inherited,
                       Placer& placer, const Launch& launch, const NodeAssignment& node);

}  // namespace rankrun::launcher
