// Stream sockets. Every descriptor from here is non-blocking and close-on-exec; TCP ones send at once.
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

    /// HOST:PORT or [IPV6]:PORT; throws Error for anything else.
    static Endpoint parse(std::string_view text);
    std::string text() const;
};

/// The numeric addresses of `host`; throws Error if it has none.
std::vector<std::string> resolve(const std::string& host);
bool is_loopback(std::string_view numeric_host);

/// Listens on a numeric address, or on all of them if the host is empty. Port 0 picks a free one.
UniqueFd listen_tcp(const Endpoint& at);
/// Begins to connect to a numeric address. The socket turns writable when connect_error() is known.
UniqueFd begin_connect_tcp(const Endpoint& to);
int connect_error(int fd);
Endpoint local_endpoint(int fd);
/// The numeric address of the other end; "" once the connection is broken.
std::string peer_host(int fd);

/// Paths of any length work, although a socket address holds only 107 bytes. One that begins with a zero
/// byte is an abstract name, which has no file and is gone with its socket.
UniqueFd listen_unix(const std::string& path);
UniqueFd connect_unix(const std::string& path);
/// For a Unix socket, at either end.
bool peer_is_own_user(int fd);

/// The next waiting connection. If there is none, the result is empty and errno says why.
UniqueFd accept_connection(int listener);

}  // namespace rankrun::os
