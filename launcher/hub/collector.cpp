#include "hub/collector.hpp"

#include <fmt/core.h>

#include "job/wording.hpp"

namespace rankrun::launcher {

void Collector::query_stacks(Time now, OnResult then) {
    begin({kHubAsks, ++own_queries_, {Query::Kind::stacks}}, now, std::move(then));
}

void Collector::take(int launcher, const QueryRequest& asked, Time now) {
    const QueryOrder order{launcher, asked.id, asked.query};
    if (order.query.kind == Query::Kind::follow) return outputs_.broadcast(order);
    begin(order, now, [this, order](const QueryResult& result) {
        if (!result.signalled.empty()) {
            outputs_.say_unless_quiet(fmt::format(
                "rankrun-info sent {} to {}", signal_name(order.query.signal), ranks_text(result.signalled)));
        }
        outputs_.send({order.asker}, QueryReply{order.asker, order.id, result});
    });
}

void Collector::take(int launcher, QueryReply& reply, Time /*now*/) {
    const int asker = reply.asker;
    if (reply.followed) return outputs_.send({asker}, std::move(reply));
    const auto entry = pending_.find({asker, reply.id});
    if (entry == pending_.end() || entry->second.awaited.erase(launcher) == 0) return;
    entry->second.result.add(std::move(reply.result));
    finish_those([](const Pending& each) { return each.awaited.empty(); });
}

void Collector::note_loss(int launcher) {
    for (auto& [key, order] : pending_) {
        if (order.awaited.erase(launcher) > 0)
            order.result.notes.push_back(table_[launcher].host + " is lost");
    }
    finish_those([](const Pending& each) { return each.awaited.empty(); });
}

void Collector::tick(Time now) {
    finish_those([now](const Pending& each) { return each.deadline <= now; });
}

std::optional<Time> Collector::deadline() const {
    std::optional<Time> first;
    for (const auto& [key, order] : pending_) first = earliest({first, order.deadline});
    return first;
}

void Collector::begin(const QueryOrder& order, Time now, OnResult then) {
    const std::vector<int> present = table_.in_state(LauncherTable::State::present);
    pending_[{order.asker, order.id}] = {
        {present.begin(), present.end()}, now + order.query.limit(), std::move(then)};
    outputs_.send(present, order);
}

void Collector::finish_those(const std::function<bool(const Pending&)>& is_due) {
    std::vector<Pending> due;
    for (auto entry = pending_.begin(); entry != pending_.end();) {
        const auto each = entry++;
        if (is_due(each->second)) due.push_back(std::move(pending_.extract(each).mapped()));
    }
    for (Pending& order : due) {
        for (const int launcher : order.awaited) {
            order.result.notes.push_back(
                fmt::format("launcher {} on {} does not answer, so its ranks are missing", launcher,
                            table_[launcher].host));
        }
        order.result.arrange();
        order.then(order.result);
    }
}

}  // namespace rankrun::launcher
