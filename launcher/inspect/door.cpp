#include "inspect/door.hpp"

#include <fmt/core.h>

#include "os/random.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMostVisitors = 16, kLongestUnread = std::size_t{1} << 20;

}  // namespace

// Anyone can take any abstract name, so this one cannot be foreseen.
Door::Door(EventLoop& loop, const std::string& job, int launcher, std::function<void(Asked)> on_request)
    : loop_(loop),
      on_request_(std::move(on_request)),
      listener_(
          loop,
          os::listen_unix('\0' +
                          fmt::format("{}{}-{}-{}", door::own_prefix(), job, launcher, os::random_hex(8))),
          [this](os::UniqueFd socket) { admit(std::move(socket)); }, false) {}

void Door::admit(os::UniqueFd socket) {
    if (!os::peer_is_own_user(socket.get())) return;
    std::erase_if(visitors_, [](const auto& each) { return !each.second.connection->open(); });
    if (visitors_.size() == kMostVisitors) visitors_.erase(visitors_.begin());
    const std::uint64_t id = ++admitted_;
    visitors_[id]
        .connection
        .emplace(
            loop_, std::move(socket), [this, id](std::string_view bytes) { hear(id, bytes); },
            [](const std::string&) {})
        .send(door::line_of(greeting_));
}

void Door::hear(std::uint64_t id, std::string_view bytes) {
    Visitor& visitor = visitors_.at(id);
    visitor.lines.feed(bytes);
    while (const auto message = visitor.lines.next()) {
        const Inquiry inquiry = wire::decode<door::Request>(*message).inquiry;
        const bool follows = inquiry.kind == Inquiry::Kind::follow;
        if (visitor.waits || inquiry.kind > Inquiry::Kind::signal ||
            (!follows && visitor.connection->unsent() > 0))
            throw ProtocolError("a request is out of turn");
        visitor.waits = !follows;
        on_request_({id, inquiry});
    }
}

void Door::answer(const Seen& seen) {
    const auto entry = visitors_.find(seen.id);
    if (entry == visitors_.end()) return;
    Visitor& visitor = entry->second;
    visitor.waits = false;
    if (seen.followed && visitor.connection->unsent() > kLongestUnread) {
        visitor.missed_output = true;
        return;
    }
    if (std::exchange(visitor.missed_output, false))
        visitor.connection->send(
            door::line_of(Sight{.notes = {"left out output that came faster than it was read"}}));
    visitor.connection->send(door::line_of(seen.sight));
}

}  // namespace rankrun::launcher
