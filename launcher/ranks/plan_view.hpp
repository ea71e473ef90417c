// A plan as a table, and as JSON.
#pragma once

#include <map>
#include <rankrun/placement/plan.hpp>

#include "job/app.hpp"
#include "job/layout.hpp"

namespace rankrun::info {

struct PlannedRank {
    int rank = 0, node_rank = 0, local_rank = 0;
    std::string host;
    placement::RankPlan plan;
    std::map<std::string, std::string> variables;
};

/// Without their variables.
std::vector<PlannedRank> ranks_of(const placement::Plan& plan, const launcher::Seat& seat);

std::string plan_table(const std::vector<PlannedRank>& ranks, const std::vector<launcher::App>& apps);
std::string plan_json(const std::vector<PlannedRank>& ranks, const std::vector<launcher::App>& apps);

}  // namespace rankrun::info
