// Finds which user owns the other end of a TCP connection within this host, as SO_PEERCRED does for Unix
// sockets.
#pragma once

#include <sys/types.h>

#include <optional>

namespace rankrun::os {

/// Returns the peer's user id. Returns nothing if the other end is on another host, is closed or has not been
/// accepted yet, or if the kernel does not tell. A client must therefore wait until the server has sent
/// something before it calls this.
std::optional<uid_t> tcp_peer_user(int fd);

/// Returns whether this user id may stand for several users: inside a user namespace, every unmapped user
/// appears as "nobody".
bool may_be_unmapped(uid_t user);

}  // namespace rankrun::os
