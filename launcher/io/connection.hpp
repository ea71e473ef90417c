// Sockets on the event loop: a listener, a byte stream that never blocks, and a stream of frames.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "io/event_loop.hpp"
#include "wire/frames.hpp"

struct evbuffer;
struct evconnlistener;

namespace rankrun::launcher {

class Listener {
public:
    /// When descriptors run out, accepting pauses for a moment; if it is `vital`, that throws from the loop.
    Listener(EventLoop& loop, os::UniqueFd socket, std::function<void(os::UniqueFd)> on_accept,
             bool vital = true);
    int fd() const { return socket_.get(); }
    /// Without waiting for the loop.
    void accept_waiting();

    /// Peers that have not authenticated must not use up the descriptors. So an owner takes a ticket for each
    /// peer that it accepts, and drops the ticket when that peer has authenticated or gone. If 128 more
    /// tickets are out than peers are `expected` at once, the oldest one's `evict` is called, which must
    /// close its connection.
    using Ticket = std::shared_ptr<Callback>;
    Ticket await_authentication(int expected, Callback evict);

private:
    void pause(Clock::duration time);

    EventLoop& loop_;
    os::UniqueFd socket_;
    std::function<void(os::UniqueFd)> on_accept_;
    std::unique_ptr<evconnlistener, void (*)(evconnlistener*)> listener_;
    Timer resume_;
    bool vital_;
    unsigned accepted_ = 0;
    std::deque<std::weak_ptr<Callback>> tickets_;  // oldest first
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
    /// Like close(), but a TCP peer sees a reset.
    void abort();
    /// Like close(), but the socket stays open and becomes the caller's.
    os::UniqueFd release();
    /// Called whenever the socket has taken some of what was queued.
    void set_on_room(Callback on_room) { on_room_ = std::move(on_room); }

    bool open() const { return static_cast<bool>(socket_); }
    /// Whether the peer closed it in good order, and not with a reset.
    bool hung_up() const { return hung_up_; }
    int fd() const { return socket_.get(); }
    std::size_t unsent() const;

private:
    bool read_once();
    void write_queued();

    os::UniqueFd socket_;
    OnData on_data_;
    OnClose on_close_;
    Callback on_room_;
    Watch readable_, writable_;
    std::unique_ptr<evbuffer, void (*)(evbuffer*)> outgoing_;
    bool write_failed_ = false, hung_up_ = false;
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
