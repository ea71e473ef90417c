// The messages that travel on a link once both ends have authenticated: membership's messages, and the link's
// own.
//
// A link consists of two connections. The main one carries all traffic. The second, the exit watch, carries
// one ExitWatch message and then stays idle. It exists because when a process exits, its kernel resets each
// connection that has unread data, and the peer cannot tell that from a reset by the network. An idle
// connection is always closed cleanly, and so proves that the process has exited.
//
// Long messages for many launchers are sent as broadcasts; see link/broadcast.hpp.
#pragma once

#include "membership/messages.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

constexpr const char* kLinkService = "rankrun launcher";
constexpr const char* kLinkVersion = RANKRUN_VERSION " (link 16)";
constexpr std::size_t kLinkMessageLimit = std::size_t{2} << 30;

/// The address of a launcher's RelayCache. The port is 0 if the launcher does not relay broadcasts.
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
    int children = 0;  ///< how many launchers will fetch the order from the recipient

    /// Whether the order is the next message on the link, and so need not be fetched.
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

/// Upward messages come from the end that dialed, and Downward messages go to it.
using Upward = std::variant<Message, ExitWatch, CacheAddress, Fetch, Ack>;
using Downward = std::variant<Message, Broadcast>;

/// Encodes `message` as an Upward or a Downward (the bytes are the same), without copying it into a variant.
inline std::string encode_for_link(const Message& message) {
    wire::Encoder encoder;
    encoder(std::uint8_t{0}, message);
    return encoder.take();
}

}  // namespace rankrun::launcher
