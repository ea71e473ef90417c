#include "link/link.hpp"

#include "link/messages.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

Link::Link(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
           Callback on_open, Connection::OnData on_message, Connection::OnClose on_close)
    : handshake_(role, kLinkService, kLinkVersion, key),
      on_open_(std::move(on_open)),
      on_message_(std::move(on_message)),
      channel_(
          loop, std::move(socket), wire::Handshake::kFrameLimit,
          [this](std::string_view frame) { receive(frame); }, std::move(on_close)) {
    if (role == wire::Handshake::Role::client) channel_.send_frame(handshake_.greeting());
}

int Link::count_beat() {
    silent_beats_ = channel_.take_heard() && admitted() ? 0 : silent_beats_ + 1;
    return silent_beats_;
}

void Link::receive(std::string_view frame) {
    if (admitted()) return on_message_(frame);
    if (const auto answer = handshake_.receive(frame)) channel_.send_frame(*answer);
    if (handshake_.refused()) throw ProtocolError("the peer was refused");
    if (!admitted()) return;
    channel_.set_limit(kLinkFrameLimit);
    on_open_();
}

}  // namespace rankrun::launcher
