// Pipes.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <utility>

#include "io/limits.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// The reading end, and the writing end.
inline std::pair<os::UniqueFd, os::UniqueFd> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw resource_error("cannot make a pipe");
    return {os::UniqueFd(ends[0]), os::UniqueFd(ends[1])};
}

inline int bytes_in_pipe(int fd) {
    int bytes = 0;
    return ::ioctl(fd, FIONREAD, &bytes) == 0 ? bytes : 0;
}

}  // namespace rankrun::launcher
