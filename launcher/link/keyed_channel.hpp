// Either end of a connection between launchers. Messages flow only after both ends have proved that they have
// the job's key, and are encrypted with session keys derived from that key.
//
// A message travels in pieces, and a short piece marks its end. Each piece is encrypted only when the socket
// has room for it, so a long message for many launchers is held in memory only once.
#pragma once

#include <list>

#include "io/connection.hpp"
#include "link/cipher.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {

using SharedBytes = std::shared_ptr<const std::string>;

class KeyedChannel : private Channel {
public:
    using Channel::catch_up, Channel::fd, Channel::hung_up, Channel::open, Channel::take_heard;

    using OnData = Connection::OnData;
    using OnClose = Connection::OnClose;

    /// `on_open` is called when the peer has authenticated.
    KeyedChannel(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
                 Callback on_open, OnData on_message, OnClose on_close);

    bool admitted() const { return handshake_.accepted(); }
    /// Whether the handshake failed because the peer has another key or another version.
    bool refused() const { return handshake_.refused(); }
    bool has_other_version() const { return handshake_.other_version().has_value(); }

    /// Call this only once admitted() is true.
    void send_message(SharedBytes message);
    void send_message(std::string message) {
        send_message(std::make_shared<const std::string>(std::move(message)));
    }
    void close();
    void abort();

private:
    void receive_frame(std::string_view frame);
    void receive_piece(const std::string& piece);
    void send_pieces();

    wire::Handshake::Role role_;
    wire::Handshake handshake_;
    std::optional<Cipher> outgoing_, incoming_;
    Callback on_open_;
    OnData on_message_;
    std::list<SharedBytes> queued_;
    std::size_t sent_ = 0;  // how many bytes of the first queued message have been sent
    std::string arriving_;
};

}  // namespace rankrun::launcher
