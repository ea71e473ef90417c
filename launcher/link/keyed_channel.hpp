// A connection between launchers, from either end. Messages flow only once both have shown the job's key, and
// are then sealed with keys that follow from it.
#pragma once

#include "io/connection.hpp"
#include "link/cipher.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {

class KeyedChannel : private Channel {
public:
    using Channel::close, Channel::fd, Channel::open, Channel::take_heard;

    using OnData = Connection::OnData;
    using OnClose = Connection::OnClose;

    /// `on_open` is called when the peer has shown the key.
    KeyedChannel(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
                 Callback on_open, OnData on_message, OnClose on_close);

    bool admitted() const { return handshake_.accepted(); }
    /// Whether the peer showed another key, or is of another version.
    bool refused() const { return handshake_.refused(); }
    /// Only once it is admitted.
    void send_message(std::string_view message) { send_frame(outgoing_.value().seal(message)); }

private:
    void receive_frame(std::string_view frame);

    wire::Handshake::Role role_;
    wire::Handshake handshake_;
    std::optional<Cipher> outgoing_, incoming_;
    Callback on_open_;
    OnData on_message_;
};

}  // namespace rankrun::launcher
