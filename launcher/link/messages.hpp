// What travels on a link, once both ends have shown the key: membership's messages, and the link's own.
//
// A link is two connections. The first carries everything. The second carries one ExitWatch, and then
// nothing. When a process exits, its kernel resets each connection that has unread data, which the peer
// cannot tell from a reset by the network. The idle connection is always closed in good order, and so shows
// the exit.
//
// Long messages for many launchers come as parcels: see link/broadcast.hpp.
#pragma once

#include "membership/messages.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

constexpr const char* kLinkService = "rankrun launcher";
constexpr const char* kLinkVersion = RANKRUN_VERSION " (link 9)";
constexpr std::size_t kLinkMessageLimit = std::size_t{2} << 30;

/// Where a launcher passes parcels on. The port is 0 if it does not.
struct CacheAddress {
    std::string host;
    std::uint16_t port = 0;
    bool operator==(const CacheAddress&) const = default;
    void fields(auto& io) { io(host, port); }
};

struct ExitWatch {
    LauncherId id = 0;
    void fields(auto& io) { io(id); }
};

struct Broadcast {
    std::uint64_t id = 0;
    CacheAddress source;
    int children = 0;  ///< how many will fetch it from this launcher

    /// Whether its order is the next message on the link.
    bool follows() const { return source.port == 0; }
    void fields(auto& io) { io(id, source, children); }
};

struct Fetch {
    std::uint64_t id = 0;
    void fields(auto& io) { io(id); }
};

struct Ack {
    std::uint64_t id = 0;
    void fields(auto& io) { io(id); }
};

/// From the end that dialed, and to it.
using Upward = std::variant<Message, ExitWatch, CacheAddress, Fetch, Ack>;
using Downward = std::variant<Message, Broadcast>;

/// As either of those, without a copy.
inline std::string encode_for_link(const Message& message) {
    wire::Encoder encoder;
    encoder(std::uint8_t{0}, message);
    return encoder.take();
}

}  // namespace rankrun::launcher
