#include "serve/barriers.hpp"

#include <algorithm>

#include "rankrun/error.hpp"

namespace rankrun::launcher {

Barriers::Barriers(Protocol protocol, ServedJob job, HubCalls& hub, Data data)
    : protocol_(protocol), job_(job), hub_(hub), data_(std::make_shared<Data>(std::move(data))) {}

void Barriers::enter(int rank, const std::vector<int>& ranks, const std::string& tag,
                     std::function<void()> then) {
    constexpr std::size_t kMaxAtOnce = 65536;
    Fence fence{.protocol = protocol_, .tag = tag};
    for (const int member : ranks) fence.members.push_back(job_.id(member));
    if (ranks.empty()) fence.members = {job_.id(kEveryRank)};
    if (gathering_.size() > kMaxAtOnce) throw ProtocolError("too many barriers are under way");
    const auto entry = gathering_.try_emplace(fence.key()).first;
    if (!entry->second.try_emplace(rank, std::move(then)).second)
        throw ProtocolError("a barrier was entered twice");
    data_->inside.insert(rank);
    if (ranks.empty()) count(rank);

    const auto here =
        ranks.empty() ? job_.node.ranks
                      : std::ranges::count_if(ranks, [this](int member) { return job_.node.holds(member); });
    if (std::ssize(entry->second) < here) return;
    if (data_->share) fence.data = data_->share(ranks.empty());
    hub_.join(std::move(fence), [waiting = std::move(gathering_.extract(entry).mapped()),
                                 weak = std::weak_ptr(data_)](const Fence* whole) {
        const auto data = weak.lock();
        if (whole == nullptr || !data) return;
        if (data->merge) data->merge(whole->data);
        for (const auto& [member, release] : waiting) {
            data->inside.extract(member);
            release();
        }
    });
}

void Barriers::count(int rank) {
    if (++entered_[rank] > most_entered_)
        hub_.send(FenceReached{protocol_, ++most_entered_, job_.launch.job});
}

void Barriers::count_start(int rank) {
    if (!entered_.contains(rank)) count(rank);
}

int Barriers::retire(int rank) {
    // If the job recovers, the rank's replacement will enter the barriers again. Otherwise the rank still
    // counts as having entered, so that the others do not wait for it.
    if (job_.launch.recovers) {
        for (auto& [key, waiting] : gathering_) waiting.erase(rank);
    }
    data_->inside.erase(rank);
    const auto entered = entered_.extract(rank);
    return entered ? entered.mapped() : 0;
}

}  // namespace rankrun::launcher
