// Sockets on the event loop: a listener (Listener), a byte stream that never blocks (Connection), and a
// stream of frames on top of that (Channel).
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
    /// When the process runs out of descriptors, the listener pauses for a moment. If it is `vital`, it also
    /// throws an error from the loop.
    Listener(EventLoop& loop, os::UniqueFd socket, std::function<void(os::UniqueFd)> on_accept,
             bool vital = true);
    int fd() const { return socket_.get(); }
    /// Accepts all pending connections at once, without waiting for the loop.
    void accept_waiting();

    /// Keeps unauthenticated peers from using up the descriptors. The listener's owner takes a ticket for
    /// each peer that it accepts, and drops the ticket when that peer has authenticated or disconnected.
    /// `expected` is how many peers may connect at once. When 128 tickets more than that are outstanding, the
    /// listener calls the oldest ticket's `evict`, which must close that peer's connection.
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

/// A byte stream that never blocks. Its handlers may close the connection, but must not destroy it.
class Connection {
public:
    using OnData = std::function<void(std::string_view)>;
    /// Called once when the peer closes, the socket fails, or `on_data` throws ProtocolError. It is not
    /// called after close().
    using OnClose = std::function<void(const std::string& why)>;

    Connection(EventLoop& loop, os::UniqueFd socket, OnData on_data, OnClose on_close);

    /// Sends `bytes`, and queues whatever the socket cannot take yet. Does nothing on a closed connection.
    void send(std::string_view bytes);
    /// Reads and handles the data that has already arrived, without waiting for the loop.
    void catch_up();
    void close();
    /// Like close(), but a TCP peer sees a reset.
    void abort();
    /// Like close(), but leaves the socket open and returns it to the caller.
    os::UniqueFd release();
    /// Sets a callback that runs whenever the socket has accepted some of the queued bytes.
    void set_on_room(Callback on_room) { on_room_ = std::move(on_room); }

    bool open() const { return static_cast<bool>(socket_); }
    /// Whether the peer closed the connection cleanly, as opposed to resetting it.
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
    /// Returns whether any bytes have arrived since the last call.
    bool take_heard() { return std::exchange(heard_, false); }

private:
    void receive(std::string_view bytes);

    wire::FrameReader frames_;
    OnData on_frame_;
    bool heard_ = false;
};

}  // namespace rankrun::launcher
