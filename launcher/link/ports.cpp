#include "link/ports.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <algorithm>

#include "io/limits.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"

namespace rankrun::launcher {
namespace {

struct LockedPort {
    os::UniqueFd lock, socket;
};

os::UniqueFd lock_port(std::uint16_t port) {
    return os::listen_unix('\0' + fmt::format("rankrun-port-{}", port));
}

void allow_reuse(const os::UniqueFd& socket) {
    const int on = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

os::UniqueFd bind_port(std::uint16_t port, ReservedPort::Server server) {
    os::UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket) throw resource_error("cannot find a free port");
    // Do not set SO_REUSEADDR for port 0: the kernel could then pick a port that another job has reserved.
    if (port != 0 && server == ReservedPort::Server::reuses_address) allow_reuse(socket);
    const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(port)};
    const int status = ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any);
    if (status != 0) throw os::SystemError("cannot find a free port");
    return socket;
}

// Locks and opens a free port of the range. `open_socket` must throw SystemError if its port is in use. The
// search starts at a random port, so that a new job seldom gets one that the launchers of an old job are
// still dialing.
LockedPort pick_port(const PortRange& range, const auto& open_socket) {
    const unsigned long start = std::stoul(os::random_hex(4), nullptr, 16);
    for (unsigned tried = 0; tried < range.size(); ++tried) {
        const auto port = static_cast<std::uint16_t>(range.low + (start + tried) % range.size());
        if (std::ranges::count(range.named, port) > 0) continue;
        try {
            os::UniqueFd lock = lock_port(port);
            return {std::move(lock), open_socket(port)};
        } catch (const os::SystemError& error) {
            if (error.code() != EADDRINUSE) throw;
        }
    }
    throw Error(fmt::format("no port of {} is left on {}; widen the range, or end the programs that use it",
                            range.option(), host_name()));
}

}  // namespace

// The lock is dropped on return, because nothing else can bind a port that has a listener.
os::UniqueFd listen_in_range(const std::string& host, const PortRange& range) {
    const auto listen_at = [&host](std::uint16_t port) { return os::listen_tcp({host, port}); };
    return range.empty() ? listen_at(0) : pick_port(range, listen_at).socket;
}

ReservedPort::ReservedPort(const PortRange& range, Server server) {
    const auto bind_to = [server](std::uint16_t port) { return bind_port(port, server); };
    LockedPort picked = range.empty() ? LockedPort{.socket = bind_to(0)} : pick_port(range, bind_to);
    number_ = os::local_endpoint(picked.socket.get()).port;
    try {
        lock_ = picked.lock ? std::move(picked.lock) : lock_port(number_);
    } catch (const os::SystemError&) {
        // Go on without the lock. The kernel picked this port, so the lock matters only if the port happens
        // to lie in another job's range.
    }
    if (server == Server::unknown) return;
    socket_ = std::move(picked.socket);
    allow_reuse(socket_);
}

void ReservedPort::keep_across_exec() const {
    ::fcntl(lock_.get(), F_SETFD, 0);
}

}  // namespace rankrun::launcher
