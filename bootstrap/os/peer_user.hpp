// Which user holds the other end of a TCP connection within this host: SO_PEERCRED, for loopback.
#pragma once

#include <sys/types.h>

#include <optional>

namespace rankrun::os {

/// Nothing if the other end is on another host, is closed, or has not been accepted yet, or if the kernel
/// does not tell. So a client must ask only once the server has sent something.
std::optional<uid_t> tcp_peer_user(int fd);

/// Whether this user id stands for many: a user namespace shows every user that it does not map as "nobody".
bool may_be_unmapped(uid_t user);

}  // namespace rankrun::os
