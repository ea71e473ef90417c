// Forwards a query about the ranks to every launcher, and merges their results. A query is complete when each
// launcher has answered, is lost, or has timed out. The collector does no I/O; the caller passes in the time.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "hub/outputs.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

class Collector {
public:
    using OnResult = std::function<void(const QueryResult&)>;
    Collector(const LauncherTable& table, HubOutputs& outputs) : table_(table), outputs_(outputs) {}

    void query_stacks(Time now, OnResult then);

    void take(int launcher, const QueryRequest& asked, Time now);
    void take(int launcher, QueryReply& reply, Time now);

    void note_loss(int launcher);

    void tick(Time now);
    std::optional<Time> deadline() const;

private:
    using Key = std::pair<int, std::uint64_t>;  // the QueryOrder's `asker` and `id`
    struct Pending {
        std::set<int> awaited;
        Time deadline;
        OnResult then;
        QueryResult result;
    };

    void begin(const QueryOrder& order, Time now, OnResult then);
    void finish_those(const std::function<bool(const Pending&)>& is_due);

    const LauncherTable& table_;
    HubOutputs& outputs_;
    std::map<Key, Pending> pending_;

    std::uint64_t own_queries_ = 0;
};

}  // namespace rankrun::launcher
