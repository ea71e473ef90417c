// Helpers for TCP and Unix stream sockets. Every descriptor that they return is non-blocking and
// close-on-exec, and TCP sockets have TCP_NODELAY set.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "os/unique_fd.hpp"

namespace rankrun::os {

struct Endpoint {
    std::string host;  ///< a name or a numeric IPv4 or IPv6 address
    std::uint16_t port = 0;

    /// Parses HOST:PORT or [IPV6]:PORT. Throws Error for anything else.
    static Endpoint parse(std::string_view text);
    std::string text() const;
};

/// Returns the numeric addresses of `host`. Throws Error if it has none.
std::vector<std::string> resolve(const std::string& host);
bool is_loopback(std::string_view numeric_host);

/// Listens on a numeric address, or on all addresses if the host is empty. Port 0 picks a free port.
UniqueFd listen_tcp(const Endpoint& at);
/// Starts connecting to a numeric address. When the socket becomes writable, connect_error() has the result.
UniqueFd begin_connect_tcp(const Endpoint& to);
int connect_error(int fd);
Endpoint local_endpoint(int fd);
/// Returns the numeric address of the other end, or "" if the connection is broken.
std::string peer_host(int fd);

/// Listens on a Unix socket. Here and in connect_unix(), the path may be longer than the 107 bytes that a
/// socket address holds. A path that starts with a zero byte is an abstract name, which has no file and
/// disappears with its socket.
UniqueFd listen_unix(const std::string& path);
UniqueFd connect_unix(const std::string& path);
/// Returns whether the peer of a Unix socket runs as the same user. Works at either end.
bool peer_is_own_user(int fd);

/// Accepts the next pending connection. On failure, or if none is pending, returns an empty UniqueFd and
/// leaves the reason in errno.
UniqueFd accept_connection(int listener);

}  // namespace rankrun::os
