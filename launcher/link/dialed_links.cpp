#include "link/dialed_links.hpp"

#include <algorithm>
#include <utility>

#include "link/contact_info.hpp"

namespace rankrun::launcher {

DialedLinks::DialedLinks(EventLoop& loop, Settings settings, OnInput on_input)
    : loop_(loop),
      settings_(std::move(settings)),
      on_input_(std::move(on_input)),
      cache_(loop, settings_.key, settings_.connect_limit,
             {.on_fetched = [this](std::uint64_t broadcast,
                                   std::string_view bytes) { unpack(broadcast, bytes); },
              .to_hub =
                  [this](const Fetch& request) {
                      if (Link* const link = link_awaiting(request.id))
                          link->main->channel().send_message(wire::encode(Upward(request)));
                  }}),
      sweep_(loop,
             [this] { std::erase_if(links_, [](const auto& entry) { return entry.second.dropped; }); }) {}

void DialedLinks::dial(const net::Dial& dial) {
    std::vector<os::Endpoint> ways = ways_to(dial.contact);
    std::stable_partition(ways.begin(), ways.end(),
                          [this](const os::Endpoint& way) { return good_addresses_.contains(way.host); });
    Link& link = links_[dial.connection];
    link.id = dial.connection;
    for (std::optional<Dialer>* const dialer : {&link.main, &link.exit_watch}) {
        const Callback ended = [this, &link, dialer] { on_close(link, **dialer); };
        dialer->emplace(
            loop_, ways, settings_.key,
            Dialer::Handlers{.on_open = [this, &link](KeyedChannel&) { on_open(link); },
                             .on_message = [this, &link](std::string_view bytes) { receive(link, bytes); },
                             .on_close = [ended](const std::string&) { ended(); },
                             .on_no_way = ended});
    }
}

void DialedLinks::on_open(Link& link) {
    if (!link.main->is_open() || !link.exit_watch->is_open()) return;
    link.opened = true;
    good_addresses_.insert(link.main->address().host);
    link.exit_watch->channel().send_message(wire::encode(Upward(ExitWatch{settings_.id})));
    KeyedChannel& channel = link.main->channel();
    if (settings_.relays_broadcasts && !cache_address_)
        cache_address_ = cache_.open(os::local_endpoint(channel.fd()).host, settings_.port_range);
    if (cache_address_) channel.send_message(wire::encode(Upward(*cache_address_)));
    on_input_(net::Opened{link.id});
}

// If the main connection breaks, the exit watch stays open, because it may still show that the peer has
// exited.
void DialedLinks::on_close(Link& link, Dialer& closed) {
    if (!link.opened) {
        const net::DialFailed failed{link.id, closed.was_refused()};
        abort(link.id);
        failures_ = closed.failures();
        return on_input_(failed);
    }
    link.main->channel().catch_up();  // deliver the peer's last messages before reporting its exit
    if (link.dropped) return;
    link.main->abort();
    forget_broadcasts(link);
    if (closed.channel().hung_up()) return on_input_(net::HungUp{.connection = link.id});
    on_input_(net::Broken{link.id});
}

void DialedLinks::send(ConnectionId id, const Message& message) {
    const auto found = links_.find(id);
    if (found != links_.end() && found->second.opened)
        found->second.main->channel().send_message(encode_for_link(message));
}

void DialedLinks::abort(ConnectionId id) {
    const auto found = links_.find(id);
    if (found == links_.end()) return;
    Link& link = found->second;
    if (!link.opened) failures_ = link.main->failures();
    link.main->abort();
    link.exit_watch->abort();
    link.dropped = true;
    forget_broadcasts(link);
    sweep_.start({});
}

void DialedLinks::forget_broadcasts(Link& link) {
    for (const Place& place : std::exchange(link.waiting, {})) {
        if (!place.message) cache_.forget(place.broadcast);
    }
}

void DialedLinks::receive(Link& link, std::string_view bytes) {
    if (!link.opened) throw ProtocolError("a message came out of turn");
    link.main->channel().take_heard();
    if (link.following) return unpack(*std::exchange(link.following, std::nullopt), bytes);
    auto downward = wire::decode<Downward>(bytes);
    if (const auto* const broadcast = std::get_if<Broadcast>(&downward)) {
        // Queue the entry first, because expect() may ask the hub at once, which looks the entry up.
        link.waiting.push_back({.broadcast = broadcast->id});
        if (!cache_.expect(*broadcast)) link.waiting.pop_back();
        if (broadcast->follows()) link.following = broadcast->id;
        return;
    }
    SharedMessage message = share(std::get<Message>(std::move(downward)));
    if (std::holds_alternative<Pong>(*message)) return on_input_(net::Received{link.id, message});
    link.waiting.push_back({std::move(message)});
    pass_on(link);
}

DialedLinks::Link* DialedLinks::link_awaiting(std::uint64_t broadcast) {
    const auto awaits = [broadcast](const Place& place) {
        return place.broadcast == broadcast && !place.message;
    };
    for (auto& [id, link] : links_) {
        if (std::ranges::any_of(link.waiting, awaits)) return &link;
    }
    return nullptr;
}

void DialedLinks::unpack(std::uint64_t broadcast, std::string_view bytes) {
    auto downward = wire::decode<Downward>(bytes);
    Link* const link = link_awaiting(broadcast);
    if (link == nullptr || !std::holds_alternative<Message>(downward))
        throw ProtocolError("a broadcast came out of turn");
    std::ranges::find(link->waiting, broadcast, &Place::broadcast)->message =
        share(std::get<Message>(std::move(downward)));
    cache_.store(broadcast, bytes);
    link->main->channel().send_message(wire::encode(Upward(Ack{broadcast})));
    pass_on(*link);
}

void DialedLinks::pass_on(Link& link) {
    while (!link.waiting.empty() && link.waiting.front().message) {
        const net::Received received{link.id, std::move(link.waiting.front().message)};
        link.waiting.pop_front();
        on_input_(received);
    }
}

void DialedLinks::report_progress() {
    for (auto& [id, link] : links_) {
        if (link.dropped) continue;
        if (link.opened ? link.main->channel().take_heard() : link.main->has_answer())
            on_input_(net::Progress{id});
    }
}

void DialedLinks::close() {
    for (auto& [id, link] : links_) {
        link.main->close();
        link.exit_watch->close();
        link.dropped = true;
        link.waiting.clear();
    }
    cache_.close();
}

std::string DialedLinks::failures() const {
    return failures_.empty() && !links_.empty() ? links_.rbegin()->second.main->failures() : failures_;
}

}  // namespace rankrun::launcher
