#include "ranks/helper_process.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "io/limits.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

HelperProcess HelperProcess::start(const Request& request, const os::Environment& environment) {
    auto [own_end, helpers_end] = make_socket_pair(SOCK_SEQPACKET, request.is_watched);
    // A helper that is stuck must not keep the job's pipes open.
    const os::UniqueFd null(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    const Program program(Program::Found{{"rankrun", request.flag}, "/proc/self/exe"});
    const pid_t pid = Spawn(program, environment,
                            {.standard = {helpers_end.get(), null.get(), null.get()},
                             .group = request.group,
                             .parent_death_signal = 0,
                             .is_sibling = request.is_sibling,
                             .ignored = request.ignored})
                          .finish();
    return {std::move(own_end), pid};
}

std::optional<std::string> receive_message(int socket, std::size_t limit, int flags) {
    std::string message(limit, '\0');
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket, message.data(), message.size(), flags));
    if (size < 0 && errno == EAGAIN) return std::nullopt;
    message.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    return message;
}

bool post_message(int socket, std::string_view message) {
    return ::send(socket, message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

}  // namespace rankrun::launcher
