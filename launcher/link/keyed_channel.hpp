// A connection between launchers, from either end. Frames flow only once both have shown the job's key.
#pragma once

#include "io/connection.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {

class KeyedChannel : public Channel {
public:
    /// `on_open` is called when the peer has shown the key.
    KeyedChannel(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
                 Callback on_open, OnData on_message, OnClose on_close);

    bool admitted() const { return handshake_.accepted(); }

private:
    void receive_frame(std::string_view frame);

    wire::Handshake handshake_;
    Callback on_open_;
    OnData on_message_;
};

}  // namespace rankrun::launcher
