#include "start/ssh/session.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <csignal>

#include "io/pipes.hpp"
#include "job/wording.hpp"
#include "link/messages.hpp"
#include "ranks/spawn.hpp"
#include "start/ssh/diagnosis.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::ssh {

Session::Session(EventLoop& loop, const std::vector<std::string>& command, const os::Environment& environment,
                 rlimit open_files, Handlers handlers)
    : handlers_(std::move(handlers)) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw resource_error("cannot make a socket for ssh");
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    const os::UniqueFd its_socket(ends[1]), terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    // When it closes, ssh's exit code is still to come.
    socket_.emplace(
        loop, os::UniqueFd(ends[0]), [this](std::string_view bytes) { receive(bytes); },
        [](const std::string&) {});
    os::UniqueFd its_stderr;
    std::tie(complaints_, its_stderr) = make_pipe();
    ::fcntl(complaints_.get(), F_SETFL, O_NONBLOCK);
    complaining_.emplace(loop, complaints_.get(), Watch::For::reading, [this] { read_complaints(); });
    complaining_->start();
    pid_ = Spawn({command, environment}, environment,
                 {.standard = {its_socket.get(), its_socket.get(), its_stderr.get()},
                  .leave_terminal = terminal.get(),
                  .parent_death_signal = SIGTERM,
                  .open_files = open_files})
               .finish();
}

void Session::beat(int most_silent) {
    if (!is_open()) return;
    if (++silent_beats_ > most_silent) return break_off("its ssh connection fell silent");
    send(Beat{});
}

void Session::on_exit(pid_t pid, int code) {
    if (pid != pid_) return;
    pid_ = 0;
    socket_->catch_up();
    read_complaints();
    if (state_ == State::connecting) return break_off(diagnose(said_, code, own_program()));
    const std::vector<std::string> lines = last_lines(said_);
    break_off(fmt::format("its ssh connection ended with code {}{}", code,
                          lines.empty() ? "" : ": " + lines.back()));
}

void Session::close() {
    const bool unfinished = std::exchange(state_, State::over) != State::over;
    socket_->close();
    complaining_->stop();
    if (unfinished && pid_ > 0) ::kill(pid_, SIGTERM);
}

void Session::receive(std::string_view bytes) {
    silent_beats_ = 0;
    if (before_mark_) {
        std::string& text = before_mark_->append(bytes);
        const std::size_t mark = text.find(kMark);
        if (mark == std::string::npos)
            return void(text.erase(0, text.size() - std::min(text.size(), kMark.size())));
        frames_.feed(std::string_view(text).substr(mark + kMark.size()));
        before_mark_.reset();
    } else {
        frames_.feed(bytes);
    }
    try {
        while (const auto frame = is_over() ? std::nullopt : frames_.next()) {
            if (is_open()) {
                const auto message = wire::decode<Up>(*frame);
                if (std::holds_alternative<Ended>(message)) state_ = State::over;
                handlers_.on_message(message);
            } else if (*frame == kLinkVersion) {
                state_ = State::open;
                said_.clear();
                handlers_.on_open();
            } else {
                break_off(fmt::format(
                    "its rankrun is of another version, {}, and this one is {}; install the same everywhere",
                    frame->substr(0, 64), kLinkVersion));
            }
        }
    } catch (const ProtocolError& error) {
        break_off(fmt::format(
            "something else writes to its ssh connection ({}); look for a background job of a login script",
            error.what()));
    }
}

void Session::read_complaints() {
    constexpr std::size_t kKept = 4096;
    std::array<char, 65536> buffer;
    const ssize_t count = ::read(complaints_.get(), buffer.data(), buffer.size());
    if (count == 0) complaining_->stop();
    if (count <= 0) return;
    said_.append(buffer.data(), static_cast<std::size_t>(count));
    said_.erase(0, said_.size() - std::min(said_.size(), kKept));
}

void Session::break_off(const std::string& why) {
    if (is_over()) return;
    close();
    handlers_.on_broken(why);
}

}  // namespace rankrun::launcher::ssh
