#include "link/keyed_channel.hpp"

#include "link/messages.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kPiece = std::size_t{64} * 1024;

}  // namespace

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
    set_on_room([this] { send_pieces(); });
}

void KeyedChannel::send_message(SharedBytes message) {
    if (!open()) return;
    queued_.push_back(std::move(message));
    send_pieces();
}

void KeyedChannel::send_pieces() {
    while (!queued_.empty() && open() && unsent() < kPiece) {
        const std::string_view piece = std::string_view(*queued_.front()).substr(sent_, kPiece);
        send_frame(outgoing_.value().seal(piece));
        sent_ = piece.size() == kPiece ? sent_ + kPiece : 0;
        if (sent_ == 0) queued_.pop_front();
    }
}

void KeyedChannel::close() {
    Channel::close();
    queued_.clear();
}

void KeyedChannel::abort() {
    Channel::abort();
    queued_.clear();
}

void KeyedChannel::receive_piece(const std::string& piece) {
    const bool last = piece.size() < kPiece;
    if (arriving_.size() + piece.size() > kLinkMessageLimit)
        throw ProtocolError("a message is over the limit of 2 GiB");
    arriving_ += piece;
    if (last) on_message_(std::exchange(arriving_, {}));
}

void KeyedChannel::receive_frame(std::string_view frame) {
    if (admitted()) return receive_piece(incoming_->open(frame));
    if (const auto answer = handshake_.receive(frame)) send_frame(*answer);
    if (handshake_.refused()) throw ProtocolError("the peer was refused");
    if (!admitted()) return;
    using End = wire::Handshake::Role;
    outgoing_.emplace(handshake_.session_key(role_));
    incoming_.emplace(handshake_.session_key(role_ == End::client ? End::server : End::client));
    set_limit(2 * kPiece);
    on_open_();
}

}  // namespace rankrun::launcher
