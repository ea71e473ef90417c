// A connection between launchers, from either end. Messages flow only once both have shown the job's key, and
// are then sealed with keys that follow from it.
//
// A message travels in pieces, the last of which is short. Each is sealed when the socket has room for it, so
// a long message for many launchers is in memory once.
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

    /// `on_open` is called when the peer has shown the key.
    KeyedChannel(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
                 Callback on_open, OnData on_message, OnClose on_close);

    bool admitted() const { return handshake_.accepted(); }
    /// Whether the peer showed another key, or is of another version.
    bool refused() const { return handshake_.refused(); }
    bool has_other_version() const { return handshake_.other_version().has_value(); }

    /// Only once it is admitted.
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
    std::size_t sent_ = 0;  // of the first
    std::string arriving_;
};

}  // namespace rankrun::launcher
