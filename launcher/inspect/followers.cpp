#include "inspect/followers.hpp"

namespace rankrun::launcher {

std::vector<RankText> recent_text(const RecentOutput& recent, const RankList& chosen) {
    std::vector<RankText> texts;
    for (const auto& [id, entry] : recent.entries()) {
        if (chosen.has(id) && !entry.text.empty()) texts.push_back({id, 0, RecentOutput::whole_lines(entry)});
    }
    return texts;
}

Followers::Followers(EventLoop& loop, RecentOutput& recent, std::function<void(QueryReply)> send)
    : recent_(recent), send_(std::move(send)), timer_(loop, [this] { flush(); }) {}

void Followers::renew(const QueryOrder& order) {
    const auto [entry, fresh] = followers_.try_emplace({order.asker, order.id}, Follower{order.query.ranks});
    entry->second.until = Clock::now() + kFollowLease;
    if (!fresh) return;
    entry->second.batch.output = recent_text(recent_, order.query.ranks);
    recent_.set_follower([this](ProcId id, int stream, std::string_view bytes) { take(id, stream, bytes); });
    flush();
}

void Followers::flush() {
    for (auto& [key, follower] : followers_) {
        if (std::exchange(follower.bytes, 0) > 0 || !follower.batch.output.empty())
            send_({key.first, key.second, std::exchange(follower.batch, {}), true});
    }
    std::erase_if(followers_, [now = Clock::now()](const auto& each) { return each.second.until < now; });
    if (followers_.empty()) recent_.set_follower({});
}

void Followers::take(ProcId id, int stream, std::string_view bytes) {
    constexpr std::size_t kMaxBatch = std::size_t{256} * 1024;
    for (auto& [key, follower] : followers_) {
        if (!follower.ranks.has(id)) continue;
        follower.bytes += bytes.size();
        if (follower.bytes <= kMaxBatch) {
            follower.batch.output.push_back({id, stream, std::string(bytes)});
        } else if (follower.batch.notes.empty()) {
            follower.batch.notes = {"left out output, of which a node wrote over 2.5 MiB a second"};
        }
    }
    if (!timer_.active()) timer_.start(std::chrono::milliseconds(100));
}

}  // namespace rankrun::launcher
