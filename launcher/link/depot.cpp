#include "link/depot.hpp"

#include "link/ports.hpp"
#include "rankrun/error.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kTicksPerLimit = 20;
constexpr int kTicksOfSilence = kTicksPerLimit / 5;
constexpr int kTicksInStock = kTicksPerLimit;
constexpr int kTicksOfAVisit = 6 * kTicksPerLimit;

}  // namespace

Depot::Depot(EventLoop& loop, std::string key, Duration limit, Handlers handlers)
    : loop_(loop),
      key_(std::move(key)),
      tick_(Clock::duration(limit) / kTicksPerLimit),
      handlers_(std::move(handlers)) {}

DepotAddress Depot::open(const std::string& host, const PortRange& range) {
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

bool Depot::expect(const Parcel& parcel) {
    if (parcel.id <= latest_) return false;
    sweep();
    if (!timer_.active()) timer_.start(tick_);
    Item& item = items_[latest_ = parcel.id];
    item.parcel = parcel;
    if (parcel.follows()) return true;
    parcel.source == unreachable_ ? handlers_.to_hub(Claim{parcel.id}) : fetch(item);
    return true;
}

void Depot::fetch(Item& item) {
    const auto on_open = [&item](KeyedChannel& channel) {
        item.source = &channel;
        channel.send_message(wire::encode(Claim{item.parcel.id}));
    };
    const auto on_message = [this, &item](std::string_view order) {
        if (!order.empty()) handlers_.on_fetched(item.parcel.id, order);
    };
    item.fetching = true;
    item.fetch.emplace(
        loop_, std::vector{os::Endpoint{item.parcel.source.host, item.parcel.source.port}}, key_,
        Dialer::Handlers{on_open, on_message, [this, &item](const std::string&) { turn_to_hub(item); },
                         [this, &item] { turn_to_hub(item); }});
}

void Depot::turn_to_hub(Item& item) {
    if (!std::exchange(item.fetching, false)) return;
    if (item.source == nullptr && !item.fetch->has_answer()) unreachable_ = item.parcel.source;
    item.fetch->close();
    handlers_.to_hub(Claim{item.parcel.id});
}

void Depot::stock(std::uint64_t id, std::string_view order) {
    Item& item = items_.at(id);
    if (item.fetch) item.fetch->close();
    item.fetching = false;
    item.arrived = true;
    item.ticks = 0;
    if (item.parcel.takers > 0) item.order = std::make_shared<const std::string>(order);
    for (Taker& taker : takers_) serve(taker);
}

void Depot::forget(std::uint64_t id) {
    items_.at(id).parcel.takers = 0;
    stock(id, "");
}

void Depot::accept(os::UniqueFd socket) {
    constexpr std::size_t kMostTakers = 128;
    if (!timer_.active()) timer_.start(tick_);
    takers_.remove_if([](const Taker& taker) { return !taker.channel->open(); });
    if (takers_.size() >= kMostTakers) takers_.pop_front();
    Taker& taker = takers_.emplace_back();
    const auto on_claim = [this, &taker](std::string_view claim) {
        taker.awaits = wire::decode<Claim>(claim).id;
        serve(taker);
    };
    taker.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, key_, [] {}, on_claim,
        [](const std::string&) {});
}

// A taker may have heard of a parcel before this launcher has.
void Depot::serve(Taker& taker) {
    if (!taker.awaits || *taker.awaits > latest_) return;
    const auto found = items_.find(*taker.awaits);
    if (found != items_.end() && !found->second.arrived) return;
    taker.awaits.reset();
    if (found == items_.end() || !found->second.order) return taker.channel->close();
    Item& item = found->second;
    taker.channel->send_message(item.order);
    if (--item.parcel.takers == 0) item.order.reset();
}

void Depot::tick() {
    timer_.start(tick_);
    for (auto& [id, item] : items_) {
        if (item.source != nullptr && item.source->take_heard() && item.fetching) item.ticks = 0;
        if (++item.ticks > kTicksOfSilence) turn_to_hub(item);
    }
    sweep();
    for (Taker& taker : takers_) {
        if (++taker.ticks > kTicksOfAVisit) taker.channel->close();
        if (taker.awaits) taker.channel->send_message("");
    }
}

void Depot::sweep() {
    std::erase_if(items_, [](const auto& entry) {
        return entry.second.arrived && (!entry.second.order || entry.second.ticks > kTicksInStock);
    });
}

void Depot::close() {
    timer_.stop();
    listener_.reset();
    for (auto& [id, item] : items_) {
        if (item.fetch) item.fetch->close();
    }
    for (Taker& taker : takers_) taker.channel->close();
}

}  // namespace rankrun::launcher
