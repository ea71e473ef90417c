#include "io/console.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "os/system_error.hpp"

namespace rankrun::launcher {

std::string as_message(std::string_view text) {
    std::string lines;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find('\n'));
        lines.append(line.starts_with(' ') ? "" : "rankrun: ").append(line).append(1, '\n');
        text.remove_prefix(std::min(text.size(), line.size() + 1));
    }
    return lines;
}

void say(std::string_view text) {
    write_fully(STDERR_FILENO, as_message(text));
}

void say_notices(const Verbosity& verbosity, const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) say(verbosity.quiet ? "" : notice);
}

void print(const std::string& text) {
    if (const int code = write_fully(STDOUT_FILENO, text); code != 0)
        throw os::SystemError("cannot write to stdout", code);
}

int write_fully(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count >= 0) {
            bytes.remove_prefix(static_cast<std::size_t>(count));
        } else if (errno == EAGAIN) {
            pollfd ready{fd, POLLOUT, 0};
            ::poll(&ready, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

}  // namespace rankrun::launcher
