// Those who follow this launcher's output with `rankrun-info tail -f`. They get it in parcels, ten a second,
// and of a flood only a part.
#pragma once

#include "io/event_loop.hpp"
#include "job/orders.hpp"
#include "ranks/output/recent.hpp"

namespace rankrun::launcher {

/// What the chosen ranks wrote last.
std::vector<RankText> recent_text(const RecentOutput& recent, const RankList& chosen);

class Followers {
public:
    Followers(EventLoop& loop, RecentOutput& recent, std::function<void(QueryReply)> send);

    /// One that is new gets the recent output first.
    void renew(const QueryOrder& order);
    void flush();

private:
    struct Follower {
        RankList ranks;
        Time until;
        QueryResult batch;
        std::size_t bytes = 0;
    };
    void take(ProcId id, int stream, std::string_view bytes);

    RecentOutput& recent_;
    std::function<void(QueryReply)> send_;
    std::map<std::pair<int, std::uint64_t>, Follower> followers_;  // by Look's asker and id
    Timer timer_;
};

}  // namespace rankrun::launcher
