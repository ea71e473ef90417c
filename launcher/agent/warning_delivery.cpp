#include "agent/warning_delivery.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(200);
constexpr auto kLongestWait = std::chrono::minutes(10);

}  // namespace

WarningDelivery::WarningDelivery(AgentParts& parts, int signal, std::vector<int> ranks)
    : parts_(parts), signal_(signal), ranks_(std::move(ranks)), deadline_(Clock::now() + kLongestWait) {
    timer_.start(kInterval);
}

void WarningDelivery::deliver() {
    RankList ready;
    for (const int rank : ranks_) {
        if (parts_.ranks.handles({0, rank}, signal_)) ready.ranges.push_back({rank, rank});
    }
    if (!ready.ranges.empty()) {  // an empty list would mean all ranks
        for (const ProcId id : parts_.ranks.signal(ready, signal_)) std::erase(ranks_, id.rank);
    }
    if (Clock::now() > deadline_) ranks_.clear();
    if (!ranks_.empty()) timer_.start(kInterval);
}

}  // namespace rankrun::launcher
