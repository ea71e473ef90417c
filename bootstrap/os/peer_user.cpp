// Finds the owner of the peer's socket, which is the socket whose local and remote addresses are ours,
// swapped. The sock_diag netlink interface finds it in one call. Some kernels and sandboxes lack sock_diag;
// there /proc/net/tcp is searched instead, which takes milliseconds.

#include "os/peer_user.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <fmt/core.h>
#include <cstring>
#include <fstream>
#include <sstream>

#include "os/unique_fd.hpp"

namespace rankrun::os {
namespace {

struct TcpAddress {
    in6_addr host{};         // an IPv4 address is stored as IPv4-mapped IPv6
    std::uint16_t port = 0;  // in network byte order

    bool is_ipv4() const { return IN6_IS_ADDR_V4MAPPED(&host); }
};

struct SocketOwner {
    uid_t user = 0;
    std::uint64_t inode = 0;  // 0 if no process holds the socket; the kernel then reports root as `user`
};

// `read_name` is getsockname() or getpeername().
std::optional<TcpAddress> tcp_address(int fd, int (*read_name)(int, sockaddr*, socklen_t*)) {
    sockaddr_storage name{};
    socklen_t size = sizeof name;
    const int status = read_name(fd, reinterpret_cast<sockaddr*>(&name), &size);
    if (status != 0) return std::nullopt;
    if (name.ss_family == AF_INET6) {
        const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(name);
        return TcpAddress{ipv6.sin6_addr, ipv6.sin6_port};
    }
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(name);
    TcpAddress mapped{.port = ipv4.sin_port};
    mapped.host.s6_addr32[2] = htonl(0xffff);
    mapped.host.s6_addr32[3] = ipv4.sin_addr.s_addr;
    return mapped;
}

std::optional<SocketOwner> owner_by_sock_diag(const TcpAddress& local, const TcpAddress& remote) {
    struct {
        nlmsghdr header;
        inet_diag_req_v2 body;
    } request{};
    request.header = {
        .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST};
    request.body.sdiag_family = local.is_ipv4() ? AF_INET : AF_INET6;
    request.body.sdiag_protocol = IPPROTO_TCP;
    inet_diag_sockid& id = request.body.id;
    id = {.idiag_sport = local.port,
          .idiag_dport = remote.port,
          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    const std::size_t skipped = local.is_ipv4() ? 12 : 0;
    std::memcpy(id.idiag_src, local.host.s6_addr + skipped, sizeof local.host - skipped);
    std::memcpy(id.idiag_dst, remote.host.s6_addr + skipped, sizeof remote.host - skipped);

    const UniqueFd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    iovec part{&request, sizeof request};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    ::sendmsg(kernel.get(), &message, 0);  // the reply is queued before this returns
    struct {
        nlmsghdr header;
        inet_diag_msg body;
    } reply{};
    const ssize_t size = ::recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT);
    if (size != sizeof reply || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
    // If no such connection exists, the kernel describes the socket that listens on that port instead.
    if (reply.body.idiag_state == TCP_LISTEN) return std::nullopt;
    return SocketOwner{reply.body.idiag_uid, reply.body.idiag_inode};
}

// Searches /proc/net/tcp or tcp6 for a socket. The table prints each address as `words` 32-bit words.
std::optional<SocketOwner> owner_in_table(const char* table, int words, const TcpAddress& local,
                                          const TcpAddress& remote) {
    std::string wanted = ": ";
    for (const TcpAddress& address : {local, remote}) {
        for (int word = 4 - words; word < 4; ++word)
            wanted += fmt::format("{:08X}", address.host.s6_addr32[word]);
        wanted += fmt::format(":{:04X} ", ntohs(address.port));
    }
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
        const std::size_t found = line.find(wanted);
        if (found == std::string::npos) continue;
        std::string state, queues, timer, retransmits, timeout;
        SocketOwner owner;
        std::istringstream(line.substr(found + wanted.size())) >> state >> queues >> timer >> retransmits >>
            owner.user >> timeout >> owner.inode;
        return owner;
    }
    return std::nullopt;
}

}  // namespace

bool may_be_unmapped(uid_t user) {
    constexpr uid_t kOverflowUser = 65534;
    if (user != kOverflowUser) return false;
    std::uint64_t inside = 0, outside = 0, count = 0;
    std::ifstream map("/proc/self/uid_map");
    map >> inside >> outside >> count;
    return map.is_open() && count != UINT32_MAX;
}

std::optional<uid_t> tcp_peer_user(int fd) {
    const auto own = tcp_address(fd, ::getsockname), peer = tcp_address(fd, ::getpeername);
    if (!own || !peer) return std::nullopt;
    auto owner = owner_by_sock_diag(*peer, *own);
    if (!owner && peer->is_ipv4()) owner = owner_in_table("/proc/net/tcp", 1, *peer, *own);
    if (!owner) owner = owner_in_table("/proc/net/tcp6", 4, *peer, *own);
    if (!owner || owner->inode == 0 || may_be_unmapped(owner->user)) return std::nullopt;
    return owner->user;
}

}  // namespace rankrun::os
