#include "job/world.hpp"

#include <algorithm>
#include <map>

namespace rankrun::launcher {
namespace {

void keep_first_ranks(Layout& layout, int ranks) {
    layout.ranks = ranks;
    std::map<int, int> on_host;
    for (NodeAssignment& node : layout.nodes) {
        std::erase_if(node.numbers, [ranks](int rank) { return rank >= ranks; });
        node.ranks = node.numbers.empty() ? std::clamp(ranks - node.first_rank, 0, node.ranks)
                                          : static_cast<int>(node.numbers.size());
        if (node.ranks > 0) on_host[node.node_rank] += node.ranks;
    }
    std::erase_if(layout.nodes, [](const NodeAssignment& node) { return node.ranks == 0; });
    for (NodeAssignment& node : layout.nodes) node.local_ranks = on_host[node.node_rank];
    layout.hosts = static_cast<int>(on_host.size());
}

}  // namespace

int world_size(const std::vector<App>& apps, int ranks) {
    std::size_t members = apps.size();
    while (members > 0 && apps[members - 1].is_service) --members;
    return members == apps.size() ? ranks : std::min(ranks, first_rank_of(apps, members));
}

World::World(const std::vector<App>& apps, const Launch& launch, const NodeAssignment& node)
    : launch_(launch), node_(node) {
    const int size = world_size(apps, launch.layout.ranks);
    if (size == launch.layout.ranks) return;
    part_ = Part{launch};
    keep_first_ranks(part_->launch.layout, size);
    part_->node = node_of_launcher(part_->launch.layout, node.launcher);
}

}  // namespace rankrun::launcher
