#include "os/sockets.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <memory>

#include "os/environment.hpp"
#include "os/system_error.hpp"

namespace rankrun::os {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kBacklog = 65535;  // the kernel lowers it to somaxconn

using AddressList = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

AddressList look_up(const Endpoint& endpoint, int flags) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = flags | AI_NUMERICSERV;
    addrinfo* list = nullptr;
    const int status =
        ::getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &list);
    if (status != 0) {
        throw Error(fmt::format("cannot resolve the host '{}': {}", endpoint.host, ::gai_strerror(status)));
    }
    return {list, &::freeaddrinfo};
}

Endpoint numeric_endpoint(const sockaddr* address, socklen_t size) {
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{};
    ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV);
    return {host.data(), static_cast<std::uint16_t>(parse_integer(port.data()).value_or(0))};
}

UniqueFd open_socket(int family, int flags = kSocketFlags) {
    UniqueFd fd(::socket(family, SOCK_STREAM | flags, 0));
    if (!fd) throw SystemError("cannot open a socket");
    return fd;
}

void set_option(const UniqueFd& fd, int level, int name, int value) {
    ::setsockopt(fd.get(), level, name, &value, sizeof value);
}

UniqueFd listen_numeric(const Endpoint& at) {
    const AddressList address = look_up(at, AI_NUMERICHOST);
    UniqueFd fd = open_socket(address->ai_family);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit this option
    if (address->ai_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (::bind(fd.get(), address->ai_addr, address->ai_addrlen) != 0 || ::listen(fd.get(), kBacklog) != 0) {
        const int code = errno;
        throw SystemError("cannot listen on " + at.text(), code);
    }
    return fd;
}

// Calls bind() or connect() on a path, and returns 0 or an errno. A path that is too long for sockaddr_un is
// shortened by opening its folder and going through /proc/self/fd.
template <class Call>
int with_unix_address(const std::string& path, const UniqueFd& fd, Call call) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    std::string name = path;
    UniqueFd folder;
    if (name.size() >= sizeof address.sun_path) {
        const auto slash = path.rfind('/');
        folder.reset(::open(path.substr(0, slash).c_str(), O_PATH | O_CLOEXEC));
        if (!folder) return errno;
        name = fmt::format("/proc/self/fd/{}{}", folder.get(), path.substr(slash));
        if (name.size() >= sizeof address.sun_path) return ENAMETOOLONG;
    }
    name.copy(address.sun_path, name.size());
    socklen_t size = sizeof address;
    if (name.starts_with('\0')) size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
    return call(fd.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 ? 0 : errno;
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
    const auto colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    const long long port =
        colon == std::string_view::npos ? 0 : parse_integer(text.substr(colon + 1)).value_or(0);
    if (host.empty() || port < 1 || port > 65535 ||
        (!bracketed && host.find(':') != std::string_view::npos)) {
        throw Error(fmt::format("'{}' is not HOST:PORT or [IPV6]:PORT with a port from 1 to 65535", text));
    }
    return {std::string(host), static_cast<std::uint16_t>(port)};
}

std::string Endpoint::text() const {
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                               : fmt::format("[{}]:{}", host, port);
}

std::vector<std::string> resolve(const std::string& host) {
    std::vector<std::string> found;
    const AddressList list = look_up({host, 0}, 0);
    for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
        std::string numeric = numeric_endpoint(entry->ai_addr, entry->ai_addrlen).host;
        if (std::find(found.begin(), found.end(), numeric) == found.end())
            found.push_back(std::move(numeric));
    }
    return found;
}

bool is_loopback(std::string_view numeric_host) {
    return numeric_host.starts_with("127.") || numeric_host.starts_with("::ffff:127.") ||
           numeric_host == "::1";
}

UniqueFd listen_tcp(const Endpoint& at) {
    if (!at.host.empty()) return listen_numeric(at);
    try {
        return listen_numeric({"::", at.port});
    } catch (const SystemError& error) {
        if (error.code() == EADDRINUSE) throw;
        return listen_numeric({"0.0.0.0", at.port});  // the host has no IPv6
    }
}

UniqueFd begin_connect_tcp(const Endpoint& to) {
    const AddressList address = look_up(to, AI_NUMERICHOST);
    UniqueFd fd = open_socket(address->ai_family);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (::connect(fd.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) {
        const int code = errno;
        throw SystemError("cannot connect to " + to.text(), code);
    }
    return fd;
}

int connect_error(int fd) {
    int code = 0;
    socklen_t size = sizeof code;
    return ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? code : errno;
}

Endpoint local_endpoint(int fd) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
        throw SystemError("cannot read a socket's address");
    }
    return numeric_endpoint(reinterpret_cast<const sockaddr*>(&address), size);
}

std::string peer_host(int fd) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (::getpeername(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
    return numeric_endpoint(reinterpret_cast<const sockaddr*>(&address), size).host;
}

UniqueFd listen_unix(const std::string& path) {
    UniqueFd fd = open_socket(AF_UNIX);
    int code = with_unix_address(path, fd, ::bind);
    if (code == 0 && ::listen(fd.get(), kBacklog) != 0) code = errno;
    if (code != 0) throw SystemError("cannot listen on " + path, code);
    return fd;
}

UniqueFd connect_unix(const std::string& path) {
    UniqueFd fd = open_socket(AF_UNIX);  // a Unix socket connects or fails immediately
    if (const int code = with_unix_address(path, fd, ::connect); code != 0) {
        throw SystemError("cannot connect to " + path, code);
    }
    return fd;
}

bool peer_is_own_user(int fd) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return ::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

UniqueFd accept_connection(int listener) {
    return UniqueFd(::accept4(listener, nullptr, nullptr, kSocketFlags));
}

}  // namespace rankrun::os
