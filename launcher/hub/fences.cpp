#include "hub/fences.hpp"

#include <algorithm>
#include <utility>

namespace rankrun::launcher {

std::optional<Fences::Complete> Fences::add(const Layout& layout, int launcher, Fence share) {
    const auto entry = open_.try_emplace({share.protocol, share.ranks}).first;
    Shares& shares = entry->second;
    shares[launcher].push_back(std::exchange(share.data, {}));

    Complete complete{{}, std::move(share)};
    const std::vector<int>& ranks = complete.fence.ranks;
    for (const Seat& seat : layout.seats) {
        const auto first = std::lower_bound(ranks.begin(), ranks.end(), seat.first_rank);
        if (ranks.empty() ? seat.ranks == 0 : first == ranks.end() || !seat.holds(*first)) continue;
        if (!shares.contains(seat.launcher)) return std::nullopt;
        complete.launchers.push_back(seat.launcher);
    }
    for (const int member : complete.launchers) {
        auto& queue = shares[member];
        std::move(queue.front().begin(), queue.front().end(), std::back_inserter(complete.fence.data));
        queue.pop_front();
        if (queue.empty()) shares.erase(member);
    }
    if (shares.empty()) open_.erase(entry);
    return complete;
}

}  // namespace rankrun::launcher
