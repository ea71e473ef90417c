#include "info/query/line.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <algorithm>

#include "job/wording.hpp"
#include "os/system_error.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::info {

using launcher::Clock;

Line::Line(os::UniqueFd socket, std::string far_end)
    : socket_(std::move(socket)), far_end_(std::move(far_end)) {}

Line::Line(const std::vector<std::string>& relay, const os::Environment& environment, std::string far_end)
    : far_end_(std::move(far_end)) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw os::SystemError("cannot make a socket");
    socket_.reset(ends[0]);
    const os::UniqueFd theirs(ends[1]);
    const launcher::Program program(relay, environment);
    relay_ = launcher::Spawn(program, environment,
                             {.standard = {ends[1], ends[1], ends[1]}, .parent_death_signal = SIGTERM})
                 .finish();
}

// Give the relay time to exit by itself, because a killed step shows as a failure in Slurm's accounting.
Line::~Line() {
    if (relay_ == 0) return;
    hang_up();
    const auto deadline = Clock::now() + std::chrono::seconds(greeted_ ? 2 : 0);
    for (std::array<char, 4096> ignored{}; !closed_ && Clock::now() < deadline;) {
        pollfd ready{fd(), POLLIN, 0};
        closed_ = ::poll(&ready, 1, 100) > 0 && ::read(fd(), ignored.data(), ignored.size()) <= 0;
    }
    if (closed_) {
        ::waitpid(relay_, nullptr, WNOHANG);
    } else {
        ::kill(relay_, SIGTERM);
    }
}

void Line::send(const launcher::admin::Request& request) {
    const std::string line = launcher::admin::lines_of(request);
    ::send(fd(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<std::string> Line::receive(launcher::Time deadline) {
    for (std::array<char, 65536> buffer{}; !closed_;) {
        if (auto message = lines_.next()) {
            greeted_ = true;
            return message;
        }
        const auto left = std::chrono::ceil<launcher::Duration>(deadline - Clock::now()).count();
        pollfd ready{fd(), POLLIN, 0};
        if (::poll(&ready, 1, static_cast<int>(std::max<long>(left, 0))) == 0 ||
            (left < -1000 && !lines_.noise().empty()))
            break;
        const ssize_t count = ::recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
        closed_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
        if (count > 0) lines_.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
    return std::nullopt;
}

void Line::hang_up() {
    ::shutdown(fd(), SHUT_WR);
}

std::string Line::trouble() const {
    const std::vector<std::string> said = launcher::last_lines(lines_.noise());
    return !said.empty() ? said[0] : closed_ ? "it hung up" : kNoAnswer;
}

}  // namespace rankrun::info
