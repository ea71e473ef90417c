#include "supervision/connection.hpp"

#include <sys/socket.h>

#include <array>

#include "os/sockets.hpp"
#include "supervision/limits.hpp"

namespace rankrun::launcher {

Listener::Listener(EventLoop& loop, os::UniqueFd socket, std::function<void(os::UniqueFd)> on_accept)
    : socket_(std::move(socket)),
      on_accept_(std::move(on_accept)),
      readable_(loop, socket_.get(), Watch::For::reading, [this] { accept_waiting(); }),
      pause_(loop, [this] { readable_.start(); }) {
    readable_.start();
}

void Listener::accept_waiting() {
    constexpr int kBatch = 32;  // a flood of connections must not starve the loop
    for (int i = 0; i < kBatch; ++i) {
        os::UniqueFd accepted = os::accept_connection(socket_.get());
        if (!accepted) {
            const int code = errno;
            if (code != EMFILE && code != ENFILE) return;
            readable_.stop();
            pause_.start(std::chrono::milliseconds(100));
            throw resource_error("cannot accept a connection", code);
        }
        on_accept_(std::move(accepted));
    }
}

Connection::Connection(EventLoop& loop, os::UniqueFd socket, OnData on_data, OnClose on_close)
    : socket_(std::move(socket)),
      on_data_(std::move(on_data)),
      on_close_(std::move(on_close)),
      readable_(loop, socket_.get(), Watch::For::reading, [this] { read_once(); }),
      writable_(loop, socket_.get(), Watch::For::writing, [this] { write_queued(); }) {
    readable_.start();
}

void Connection::send(std::string_view bytes) {
    if (!open()) return;
    if (outgoing_.empty()) bytes.remove_prefix(write_some(bytes));
    if (bytes.empty()) return;
    outgoing_ += bytes;
    writable_.start();
}

void Connection::catch_up() {
    constexpr int kMostReads =
        64;  // more than a socket holds, so only a peer that keeps writing is cut short
    for (int i = 0; i < kMostReads && open() && read_once(); ++i) {
    }
}

void Connection::close() {
    readable_.stop();
    writable_.stop();
    socket_.reset();
    std::string().swap(outgoing_);
    sent_ = 0;
}

bool Connection::read_once() {
    std::array<char, 32768> buffer;
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    std::string why = count < 0 ? std::generic_category().message(errno) : "the connection was closed";
    if (count > 0) {
        try {
            on_data_({buffer.data(), static_cast<std::size_t>(count)});
            return true;
        } catch (const ProtocolError& error) {
            why = error.what();
        }
    }
    close();
    on_close_(why);
    return false;
}

void Connection::write_queued() {
    sent_ += write_some(std::string_view(outgoing_).substr(sent_));
    if (sent_ < outgoing_.size()) return;
    std::string().swap(outgoing_);
    sent_ = 0;
    writable_.stop();
}

// Bytes for a broken socket are dropped: the reading side reports the break, after what the peer had sent.
std::size_t Connection::write_some(std::string_view bytes) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) return static_cast<std::size_t>(count);
    return errno == EAGAIN || errno == EINTR ? 0 : bytes.size();
}

Channel::Channel(EventLoop& loop, os::UniqueFd socket, std::size_t limit, OnData on_frame, OnClose on_close)
    : Connection(
          loop, std::move(socket), [this](std::string_view bytes) { receive(bytes); }, std::move(on_close)),
      frames_(limit),
      on_frame_(std::move(on_frame)) {}

void Channel::receive(std::string_view bytes) {
    heard_ = true;
    frames_.feed(bytes);
    while (open()) {
        const auto payload = frames_.next();
        if (!payload) break;
        on_frame_(*payload);
    }
}

}  // namespace rankrun::launcher
