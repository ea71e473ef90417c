#include "io/limits.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>

#include "job/wording.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

rlimit open_file_limit() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return limit;
}

}  // namespace

std::string limit_text(rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit);
}

void reserve_standard_descriptors() {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (::fcntl(fd, F_GETFD) >= 0) continue;
        if (::open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) < 0)
            throw os::SystemError("cannot open /dev/null");
    }
}

void hide_inherited_descriptors() {
    DIR* const folder = ::opendir("/proc/self/fd");
    if (folder == nullptr) throw os::SystemError("cannot read /proc, which rankrun needs to watch processes");
    while (const dirent* const entry = ::readdir(folder)) {
        const auto fd = os::parse_integer(entry->d_name);
        if (fd && *fd > STDERR_FILENO) ::fcntl(static_cast<int>(*fd), F_SETFD, FD_CLOEXEC);
    }
    ::closedir(folder);
}

rlimit raise_open_file_limit() {
    static const rlimit inherited = open_file_limit();
    const rlimit raised{inherited.rlim_max, inherited.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &raised);
    return inherited;
}

void require_open_files(long long needed, int ranks) {
    const rlim_t limit = open_file_limit().rlim_cur;
    if (static_cast<rlim_t>(needed) <= limit) {
        // Grow the kernel's descriptor table in one step. Once the process has threads, each growth stalls it
        // for milliseconds.
        ::close(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC,
                        static_cast<int>(std::min<rlim_t>(limit, 2 * needed) - 1)));
        return;
    }
    throw Error(
        fmt::format("running {} takes {} open files, but the hard limit (RLIMIT_NOFILE, ulimit -Hn) is {}; "
                    "raise it, or run fewer",
                    counted(ranks, "rank"), needed, limit));
}

bool is_near_open_file_limit(int fd) {
    constexpr rlim_t kFew = 8;
    return static_cast<rlim_t>(fd) + kFew >= open_file_limit().rlim_cur;
}

Error resource_error(const std::string& what, int code) {
    std::string message = os::SystemError(what, code).what();
    if (code == EMFILE) {
        message += fmt::format("; the hard limit on open files (RLIMIT_NOFILE, ulimit -Hn) is {}",
                               limit_text(open_file_limit().rlim_max));
    } else if (code == EAGAIN) {
        rlimit limit{};
        ::getrlimit(RLIMIT_NPROC, &limit);
        message += fmt::format(
            "; the limit on processes (RLIMIT_NPROC, ulimit -u) is {}, and a cgroup's pids.max may be lower",
            limit_text(limit.rlim_cur));
    }
    return Error(message);
}

}  // namespace rankrun::launcher
