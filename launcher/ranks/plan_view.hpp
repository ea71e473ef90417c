// Formats a placement plan as a table or as JSON.
#pragma once

#include <map>
#include <rankrun/placement/plan.hpp>

#include "job/layout.hpp"

namespace rankrun::info {

/// A rank's plan in text form, which can be sent from its node to another.
struct PlannedRank {
    int rank = 0;
    std::string host, program;
    std::vector<std::string> cells;  ///< the rank's row in the table
    std::string json;
    void fields(auto& io) { io(rank, host, program, cells, json); }
};

/// What a rank runs, and with which variables.
struct RankCommand {
    std::size_t app = 0;
    std::string program;  ///< empty if the job has only one program
    std::vector<std::string> argv;
    std::map<std::string, std::string> variables;
};

PlannedRank planned_rank(const launcher::NodeAssignment& node, int index, const placement::RankPlan& plan,
                         const RankCommand& command);

std::string plan_table(const std::vector<PlannedRank>& ranks);
std::string plan_json(const std::vector<PlannedRank>& ranks, const std::string& note,
                      const std::vector<std::string>& srun = {});

}  // namespace rankrun::info
