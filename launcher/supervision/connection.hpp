// Sockets on the event loop: a listener, a byte stream that never blocks, and a stream of frames.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "supervision/event_loop.hpp"
#include "wire/frames.hpp"

namespace rankrun::launcher {

class Listener {
public:
    /// Running out of descriptors throws from the loop, and accepting pauses for a moment.
    Listener(EventLoop& loop, os::UniqueFd socket, std::function<void(os::UniqueFd)> on_accept);
    int fd() const { return socket_.get(); }
    void accept_waiting();

private:
    os::UniqueFd socket_;
    std::function<void(os::UniqueFd)> on_accept_;
    Watch readable_;
    Timer pause_;
};

/// Handlers may close the connection, but must not destroy it.
class Connection {
public:
    using OnData = std::function<void(std::string_view)>;
    /// Called once, if the peer closes, the socket fails, or `on_data` throws ProtocolError; not after
    /// close().
    using OnClose = std::function<void(const std::string& why)>;

    Connection(EventLoop& loop, os::UniqueFd socket, OnData on_data, OnClose on_close);

    /// Queues what the socket cannot take now. Does nothing once closed.
    void send(std::string_view bytes);
    /// Handles what has arrived, without waiting for the loop.
    void catch_up();
    void close();

    bool open() const { return static_cast<bool>(socket_); }
    int fd() const { return socket_.get(); }
    std::size_t unsent() const { return outgoing_.size() - sent_; }

private:
    bool read_once();
    void write_queued();
    std::size_t write_some(std::string_view bytes);

    os::UniqueFd socket_;
    OnData on_data_;
    OnClose on_close_;
    Watch readable_, writable_;
    std::string outgoing_;
    std::size_t sent_ = 0;
};

class Channel : public Connection {
public:
    Channel(EventLoop& loop, os::UniqueFd socket, std::size_t limit, OnData on_frame, OnClose on_close);

    void send_frame(std::string_view payload) { send(wire::frame(payload)); }
    void set_limit(std::size_t limit) { frames_.set_limit(limit); }
    /// Whether any bytes have come since the last call.
    bool take_heard() { return std::exchange(heard_, false); }

private:
    void receive(std::string_view bytes);

    wire::FrameReader frames_;
    OnData on_frame_;
    bool heard_ = false;
};

}  // namespace rankrun::launcher
