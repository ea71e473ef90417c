// Sends this launcher's output to the clients that follow it with `rankrun-info tail -f`. The output goes out
// in batches, ten a second. If the ranks write too fast, a part of it is dropped.
#pragma once

#include "io/event_loop.hpp"
#include "job/orders.hpp"
#include "ranks/output/recent.hpp"

namespace rankrun::launcher {

/// Returns the most recent output of the chosen ranks.
std::vector<RankText> recent_text(const RecentOutput& recent, const RankList& chosen);

class Followers {
public:
    Followers(EventLoop& loop, RecentOutput& recent, std::function<void(QueryReply)> send);

    /// Adds a follower, or extends its lease. A new follower first gets the recent output.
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
    std::map<std::pair<int, std::uint64_t>, Follower> followers_;  // by QueryOrder's asker and id
    Timer timer_;
};

}  // namespace rankrun::launcher
