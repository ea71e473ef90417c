#include "hub/fences.hpp"

#include <algorithm>
#include <utility>

namespace rankrun::launcher {
namespace {

std::set<int> launchers_of(const std::vector<ProcId>& members, const Layouts& layouts, int world) {
    std::set<int> launchers;
    for (const ProcId member : members) {
        const auto layout = layouts.find(member.job);
        if (layout == layouts.end()) continue;
        if (const NodeAssignment* const node = node_of_rank(layout->second, member.rank))
            launchers.insert(node->launcher);
        if (member.rank != kEveryRank) continue;
        for (const NodeAssignment& node : layout->second.nodes) {
            if (node.ranks > 0 && (member.job > 0 || node.rank_at(0) < world))
                launchers.insert(node.launcher);
        }
    }
    return launchers;
}

}  // namespace

std::optional<Fences::Complete> Fences::add(const Layouts& layouts, int launcher, Fence share) {
    const auto [entry, is_new] = open_.try_emplace(share.key());
    auto& [launchers, shares] = entry->second;
    if (is_new) launchers = launchers_of(share.members, layouts, world_);
    launchers.insert(launcher);
    shares[launcher].push_back(std::exchange(share.data, {}));
    if (shares.size() < launchers.size()) return std::nullopt;

    Complete complete{{launchers.begin(), launchers.end()}, std::move(share)};
    complete.fence.serial = ++completed_;
    for (const int member : launchers) {
        auto& queue = shares[member];
        std::move(queue.front().begin(), queue.front().end(), std::back_inserter(complete.fence.data));
        queue.pop_front();
        if (queue.empty()) shares.erase(member);
    }
    if (shares.empty()) open_.erase(entry);
    return complete;
}

bool Fences::wait_for(int launcher) const {
    return std::ranges::any_of(open_, [launcher](const auto& entry) {
        return entry.second.launchers.contains(launcher) && !entry.second.shares.contains(launcher);
    });
}

}  // namespace rankrun::launcher
