// Descriptors and resource limits: taking them over from the caller, and naming the limit that was hit.
#pragma once

#include <sys/resource.h>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <array>
#include <string>
#include <utility>

#include "os/system_error.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

std::string limit_text(rlim_t limit);

/// Fills any of descriptors 0 to 2 that is closed, so that nothing else takes its number. A closed stdin
/// reads as empty; a closed stdout or stderr stays unwritable.
void reserve_standard_descriptors();

/// Keeps the descriptors that the caller left open from reaching children.
void hide_inherited_descriptors();

/// Raises the soft limit on open files to the hard one, and returns the caller's, which ranks get back.
rlimit raise_open_file_limit();

/// Makes room for that many descriptors, or throws, naming the limit.
void require_open_files(long long needed, int ranks);

/// Whether a descriptor that was just opened is among the last few that the limit allows.
bool is_near_open_file_limit(int fd);

/// The error for a failed call, with the limit behind it if `code` points to one.
Error resource_error(const std::string& what, int code = errno);

// Pipes.

/// The reading end, and the writing end.
inline std::pair<os::UniqueFd, os::UniqueFd> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw resource_error("cannot make a pipe");
    return {os::UniqueFd(ends[0]), os::UniqueFd(ends[1])};
}

/// The same, with a reading end that never blocks.
inline std::pair<os::UniqueFd, os::UniqueFd> make_watched_pipe() {
    auto ends = make_pipe();
    ::fcntl(ends.first.get(), F_SETFL, O_NONBLOCK);
    return ends;
}

/// Two connected Unix sockets. If `watched`, the first never blocks.
inline std::pair<os::UniqueFd, os::UniqueFd> make_socket_pair(int type, bool watched) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw resource_error("cannot make a socket");
    if (watched) ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return {os::UniqueFd(ends[0]), os::UniqueFd(ends[1])};
}

inline int bytes_in_pipe(int fd) {
    int bytes = 0;
    return ::ioctl(fd, FIONREAD, &bytes) == 0 ? bytes : 0;
}

}  // namespace rankrun::launcher
