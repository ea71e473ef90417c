// Descriptors and resource limits: taking them over from the process that started rankrun, explaining which
// limit a failed call ran into, and creating pipes and socket pairs.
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

/// Opens /dev/null on each of descriptors 0 to 2 that is closed, so that no other file gets that number. A
/// closed stdin then reads as empty, and a closed stdout stays unwritable. A closed stderr discards messages,
/// so that a warning cannot end the job.
void reserve_standard_descriptors();

/// Sets close-on-exec on the inherited descriptors above 2, so that they do not reach child processes.
void hide_inherited_descriptors();

/// Raises the soft limit on open files to the hard limit. Returns the original limits, which are restored for
/// the ranks.
rlimit raise_open_file_limit();

/// Makes room for `needed` descriptors, or throws an Error that names the limit.
void require_open_files(long long needed, int ranks);

/// Whether a descriptor that was just opened is among the last few that the limit allows.
bool is_near_open_file_limit(int fd);

/// Returns the error for a failed call. If `code` suggests a resource limit, the message names that limit.
Error resource_error(const std::string& what, int code = errno);

/// Returns a new pipe's read end and write end.
inline std::pair<os::UniqueFd, os::UniqueFd> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw resource_error("cannot make a pipe");
    return {os::UniqueFd(ends[0]), os::UniqueFd(ends[1])};
}

/// Like make_pipe(), but the read end is non-blocking.
inline std::pair<os::UniqueFd, os::UniqueFd> make_watched_pipe() {
    auto ends = make_pipe();
    ::fcntl(ends.first.get(), F_SETFL, O_NONBLOCK);
    return ends;
}

/// Returns two connected Unix sockets. If `watched` is set, the first is non-blocking.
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
