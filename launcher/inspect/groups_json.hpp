// The JSON form of a StackGroup, which both the report and rankrun-info use.
#pragma once

#include <nlohmann/json.hpp>

#include "job/queries.hpp"

namespace rankrun::launcher {

inline void to_json(nlohmann::ordered_json& json, const StackGroup& group) {
    std::vector<int> ranks;
    for (const ProcId id : group.ranks) ranks.push_back(id.rank);
    json = {{"ranks", ranks}, {"frames", group.frames}, {"moving", group.moving}};
    if (!group.ranks.empty() && group.ranks[0].job > 0) json["job"] = group.ranks[0].job;
    if (!group.thread.empty()) json["thread"] = group.thread;
}

}  // namespace rankrun::launcher
