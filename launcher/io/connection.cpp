#include "io/connection.hpp"

#include <event2/buffer.h>
#include <event2/listener.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "io/limits.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

Listener::Listener(EventLoop& loop, os::UniqueFd socket, std::function<void(os::UniqueFd)> on_accept,
                   bool vital)
    : loop_(loop),
      socket_(std::move(socket)),
      on_accept_(std::move(on_accept)),
      listener_(nullptr, evconnlistener_free),
      resume_(loop, [this] { evconnlistener_enable(listener_.get()); }),
      vital_(vital) {
    const auto accepted = [](evconnlistener*, int fd, sockaddr*, int, void* context) {
        // Without a pause between batches, libevent would do nothing else during a flood of connections.
        constexpr unsigned kBatch = 32;
        auto& self = *static_cast<Listener*>(context);
        if (++self.accepted_ % kBatch == 0) self.pause({});
        self.loop_.call([&self, fd] { self.on_accept_(os::UniqueFd(fd)); });
    };
    listener_.reset(evconnlistener_new(loop.base(), accepted, this, LEV_OPT_CLOSE_ON_EXEC, 0, fd()));
    if (!listener_) throw std::bad_alloc();
    evconnlistener_set_error_cb(listener_.get(), [](evconnlistener*, void* context) {
        const int code = errno;
        if (code != EMFILE && code != ENFILE) return;
        auto& self = *static_cast<Listener*>(context);
        self.pause(std::chrono::milliseconds(100));
        if (self.vital_)
            self.loop_.call([code] { throw resource_error("cannot accept a connection", code); });
    });
}

void Listener::accept_waiting() {
    while (os::UniqueFd accepted = os::accept_connection(fd())) on_accept_(std::move(accepted));
}

Listener::Ticket Listener::await_authentication(int expected, Callback evict) {
    constexpr int kSpare = 128;
    if (std::ssize(tickets_) >= expected + kSpare)
        std::erase_if(tickets_, [](const auto& each) { return each.expired(); });
    if (std::ssize(tickets_) >= expected + kSpare) {
        const Ticket oldest = tickets_.front().lock();
        tickets_.pop_front();
        (*oldest)();
    }
    Ticket ticket = std::make_shared<Callback>(std::move(evict));
    tickets_.push_back(ticket);
    return ticket;
}

void Listener::pause(Clock::duration time) {
    evconnlistener_disable(listener_.get());
    resume_.start(time);
}

Connection::Connection(EventLoop& loop, os::UniqueFd socket, OnData on_data, OnClose on_close)
    : socket_(std::move(socket)),
      on_data_(std::move(on_data)),
      on_close_(std::move(on_close)),
      readable_(loop, socket_.get(), Watch::For::reading, [this] { read_once(); }),
      writable_(loop, socket_.get(), Watch::For::writing,
                [this] {
                    write_queued();
                    if (on_room_) on_room_();
                }),
      outgoing_(evbuffer_new(), evbuffer_free) {
    if (!outgoing_) throw std::bad_alloc();
    readable_.start();
}

void Connection::send(std::string_view bytes) {
    if (!open() || bytes.empty()) return;
    const bool waiting = unsent() > 0;
    if (evbuffer_add(outgoing_.get(), bytes.data(), bytes.size()) != 0) throw std::bad_alloc();
    if (!waiting) write_queued();
}

void Connection::catch_up() {
    // This many reads take more than a socket buffers, so the limit only affects a peer that keeps writing.
    constexpr int kMaxReads = 64;
    for (int i = 0; i < kMaxReads && open() && read_once(); ++i) {
    }
}

void Connection::close() {
    release();
}

void Connection::abort() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    if (open()) ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close();
}

os::UniqueFd Connection::release() {
    readable_.stop();
    writable_.stop();
    evbuffer_drain(outgoing_.get(), unsent());
    return std::exchange(socket_, {});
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
    // A failed write consumes the error of a reset, which then looks like a clean close to recv().
    hung_up_ = count == 0 && !write_failed_;
    close();
    on_close_(why);
    return false;
}

std::size_t Connection::unsent() const {
    return evbuffer_get_length(outgoing_.get());
}

// If the socket is broken, the queued bytes are dropped. The reading side reports the failure, after it has
// delivered what the peer had already sent.
void Connection::write_queued() {
    if (evbuffer_write(outgoing_.get(), fd()) < 0 && errno != EAGAIN && errno != EINTR) {
        write_failed_ = true;
        evbuffer_drain(outgoing_.get(), unsent());
    }
    writable_.set_active(unsent() > 0);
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
