#include "link/broadcast.hpp"

#include "link/ports.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"
#include "wire/codec.hpp"

#include <algorithm>

namespace rankrun::launcher {
namespace {

constexpr int kTicksPerLimit = 20;
constexpr int kTicksOfSilence = kTicksPerLimit / 5;
constexpr int kTicksInCache = kTicksPerLimit;
constexpr int kTicksOfAFetch = 6 * kTicksPerLimit;

constexpr std::size_t kBranches = 2;

// Below these thresholds, opening a new connection for each launcher costs more than the tree saves.
bool is_worth_a_tree(std::size_t bytes, std::size_t launchers) {
    return launchers >= BroadcastTree::kFewLaunchers && bytes >= 1024 &&
           bytes * launchers > std::size_t{1} << 20;
}

}  // namespace

RelayCache::RelayCache(EventLoop& loop, std::string key, Duration limit, Handlers handlers)
    : loop_(loop),
      key_(std::move(key)),
      tick_(Clock::duration(limit) / kTicksPerLimit),
      handlers_(std::move(handlers)) {}

CacheAddress RelayCache::open(const std::string& host, const PortRange& range) {
    try {
        listener_.emplace(
            loop_, listen_in_range(host, range), [this](os::UniqueFd socket) { accept(std::move(socket)); },
            false);
    } catch (const Error&) {
        loop_.post([error = std::current_exception()] { std::rethrow_exception(error); });
        return {};
    }
    return {host, os::local_endpoint(listener_->fd()).port};
}

bool RelayCache::expect(const Broadcast& broadcast) {
    if (broadcast.id <= latest_) return false;
    sweep();
    if (!timer_.active()) timer_.start(tick_);
    Item& item = items_[latest_ = broadcast.id];
    item.broadcast = broadcast;
    if (broadcast.follows()) return true;
    if (broadcast.source == unreachable_) {
        handlers_.to_hub(Fetch{broadcast.id});
    } else {
        fetch(item);
    }
    return true;
}

void RelayCache::fetch(Item& item) {
    const auto on_open = [&item](KeyedChannel& channel) {
        item.source = &channel;
        channel.send_message(wire::encode(Fetch{item.broadcast.id}));
    };
    const auto on_message = [this, &item](std::string_view order) {
        if (!order.empty()) handlers_.on_fetched(item.broadcast.id, order);
    };
    item.fetching = true;
    item.fetch.emplace(
        loop_, std::vector{os::Endpoint{item.broadcast.source.host, item.broadcast.source.port}}, key_,
        Dialer::Handlers{on_open, on_message, [this, &item](const std::string&) { turn_to_hub(item); },
                         [this, &item] { turn_to_hub(item); }});
}

void RelayCache::turn_to_hub(Item& item) {
    if (!std::exchange(item.fetching, false)) return;
    if (item.source == nullptr && !item.fetch->has_answer()) unreachable_ = item.broadcast.source;
    item.fetch->close();
    handlers_.to_hub(Fetch{item.broadcast.id});
}

void RelayCache::store(std::uint64_t id, std::string_view order) {
    Item& item = items_.at(id);
    if (item.fetch) item.fetch->close();
    item.fetching = false;
    item.arrived = true;
    item.ticks = 0;
    if (item.broadcast.children > 0) item.order = std::make_shared<const std::string>(order);
    for (Child& child : children_) serve(child);
}

void RelayCache::forget(std::uint64_t id) {
    items_.at(id).broadcast.children = 0;
    store(id, "");
}

void RelayCache::accept(os::UniqueFd socket) {
    if (!timer_.active()) timer_.start(tick_);
    children_.remove_if([](const Child& child) { return !child.channel->open(); });

    Child& child = children_.emplace_back();
    child.ticket = listener_->await_authentication(0, [&child] { child.channel->close(); });
    const auto on_fetch = [this, &child](std::string_view request) {
        child.ticket.reset();
        child.awaits = wire::decode<Fetch>(request).id;
        serve(child);
    };
    child.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, key_, [] {}, on_fetch,
        [](const std::string&) {});
}

// Sends a child the order that it asked for, once that has arrived. A child may ask for a broadcast that has
// not been announced to this launcher yet; it then waits.
void RelayCache::serve(Child& child) {
    if (!child.awaits || *child.awaits > latest_) return;
    const auto found = items_.find(*child.awaits);
    if (found != items_.end() && !found->second.arrived) return;
    child.awaits.reset();
    if (found == items_.end() || !found->second.order) return child.channel->close();
    Item& item = found->second;
    child.channel->send_message(item.order);
    if (--item.broadcast.children == 0) item.order.reset();
}

void RelayCache::tick() {
    timer_.start(tick_);
    for (auto& [id, item] : items_) {
        if (item.source != nullptr && item.source->take_heard() && item.fetching) item.ticks = 0;
        if (++item.ticks > kTicksOfSilence) turn_to_hub(item);
    }
    sweep();
    for (Child& child : children_) {
        if (++child.ticks > kTicksOfAFetch) child.channel->close();
        if (child.awaits) child.channel->send_message("");
    }
}

void RelayCache::sweep() {
    std::erase_if(items_, [](const auto& entry) {
        return entry.second.arrived && (!entry.second.order || entry.second.ticks > kTicksInCache);
    });
}

void RelayCache::close() {
    timer_.stop();
    listener_.reset();
    for (auto& [id, item] : items_) {
        if (item.fetch) item.fetch->close();
    }
    for (Child& child : children_) child.channel->close();
}

void BroadcastTree::send(std::vector<Recipient> recipients, const SharedBytes& order) {
    const std::size_t count = recipients.size();
    if (!is_worth_a_tree(order->size(), count)) {
        for (const Recipient& each : recipients) each.link->send_message(order);
        return;
    }
    // Put the launchers that other hosts can reach first. A source comes before its children in this list, so
    // no other host is told to fetch from a loopback address.
    std::stable_partition(recipients.begin(), recipients.end(), [](const Recipient& each) {
        return each.cache->port != 0 && !os::is_loopback(each.cache->host);
    });
    Kept& kept = kept_[++last_id_] = {order};
    for (std::size_t i = 0; i < count; ++i) {
        const std::size_t first_child = std::min((i + 1) * kBranches, count);
        const Broadcast broadcast{last_id_,
                                  i < kBranches ? CacheAddress() : *recipients[i / kBranches - 1].cache,
                                  static_cast<int>(std::min(kBranches, count - first_child))};
        recipients[i].link->send_message(wire::encode(Downward(broadcast)));
        if (broadcast.follows()) recipients[i].link->send_message(order);
        kept.owed.insert(recipients[i].connection);
    }
}

void BroadcastTree::answer(const Fetch& request, KeyedChannel& link) const {
    const auto kept = kept_.find(request.id);
    if (kept == kept_.end()) throw ProtocolError("no such broadcast is kept");
    link.send_message(wire::encode(Downward(Broadcast{request.id})));
    link.send_message(kept->second.order);
}

void BroadcastTree::note_ack(std::int64_t connection, std::uint64_t id) {
    const auto kept = kept_.find(id);
    if (kept == kept_.end()) return;
    kept->second.owed.erase(connection);
    if (kept->second.owed.empty()) kept_.erase(kept);
}

void BroadcastTree::note_loss(std::int64_t connection) {
    for (auto next = kept_.begin(); next != kept_.end();) note_ack(connection, next++->first);
}

}  // namespace rankrun::launcher
