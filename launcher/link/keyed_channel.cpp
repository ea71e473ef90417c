#include "link/keyed_channel.hpp"

#include "link/messages.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

KeyedChannel::KeyedChannel(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role,
                           const std::string& key, Callback on_open, OnData on_message, OnClose on_close)
    : Channel(
          loop, std::move(socket), wire::Handshake::kFrameLimit,
          [this](std::string_view frame) { receive_frame(frame); }, std::move(on_close)),
      role_(role),
      handshake_(role, kLinkService, kLinkVersion, key),
      on_open_(std::move(on_open)),
      on_message_(std::move(on_message)) {
    if (role == wire::Handshake::Role::client) send_frame(handshake_.greeting());
}

void KeyedChannel::receive_frame(std::string_view frame) {
    if (admitted()) return on_message_(incoming_->open(frame));
    if (const auto answer = handshake_.receive(frame)) send_frame(*answer);
    if (handshake_.refused()) throw ProtocolError("the peer was refused");
    if (!admitted()) return;
    using End = wire::Handshake::Role;
    outgoing_.emplace(handshake_.session_key(role_));
    incoming_.emplace(handshake_.session_key(role_ == End::client ? End::server : End::client));
    set_limit(kLinkFrameLimit);
    on_open_();
}

}  // namespace rankrun::launcher
