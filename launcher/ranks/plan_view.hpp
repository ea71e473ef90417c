// A node's plan as --dry-run prints it. Both forms end in a newline.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <map>
#include <string>
#include <vector>

#include "job/app.hpp"

namespace rankrun::info {

/// Where a plan's ranks stand in the job.
struct PlanNumbering {
    int first_rank = 0;
    int node_rank = 0;
    int first_local_rank = 0;
};

std::string plan_table(const placement::Plan& plan, const PlanNumbering& numbering,
                       const std::vector<launcher::App>& apps);

/// `environments` holds each rank's variables, in the plan's order.
std::string plan_json(const placement::Plan& plan, const PlanNumbering& numbering,
                      const std::vector<launcher::App>& apps,
                      const std::vector<std::map<std::string, std::string>>& environments);

}  // namespace rankrun::info
