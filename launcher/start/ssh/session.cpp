#include "start/ssh/session.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <array>
#include <csignal>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "link/messages.hpp"
#include "ranks/output/recent.hpp"
#include "ranks/spawn.hpp"
#include "start/ssh/packets.hpp"

namespace rankrun::launcher::ssh {

namespace {

// Explains why a host could not be reached, from ssh's exit code and stderr. Hosts that failed in the same
// way get the same text, so that the starter can group them.
std::string diagnose(const std::string& said, int code, const std::string& program) {
    constexpr int kSshsOwnCode = 255;
    constexpr std::array<std::pair<const char*, const char*>, 7> kCauses{{
        {"Could not resolve hostname", "the name is unknown; check its spelling"},
        {"Connection refused", "ssh was refused; check that sshd runs there"},
        {"timed out", "ssh got no answer; check that it is up, and for a firewall"},
        {"No route to host", "ssh found no route to it; check that it is up"},
        {"Network is unreachable", "ssh found no route to it; check that it is up"},
        {"Host key verification failed", "its host key is not known, or has changed; log in by hand once"},
        {"Permission denied (",
         "ssh would need a password, or its key was refused; set up a key, as with ssh-copy-id"},
    }};
    for (const auto& [symptom, cause] : kCauses) {
        if (code == kSshsOwnCode && said.find(symptom) != std::string::npos) return cause;
    }
    // This is rankrun's own code for an error, so the remote one ran but did not understand its argument.
    if (code == kExitError)
        return fmt::format("its rankrun is of another version, older than {}; install the same everywhere",
                           kLinkVersion);
    const std::vector<std::string> lines = last_lines(said);
    const std::string last = lines.empty() ? "" : lines.back();
    // For a missing command, csh exits with 1 where other shells exit with 127, so the text is checked too.
    if (last.find(program + ": No such file") != std::string::npos ||
        last.find("not found") != std::string::npos ||
        (code == kExitNotFound && last.find("shared libraries") == std::string::npos))
        return fmt::format("it has no rankrun at {}; install it at the same path", program);
    return fmt::format("ssh ended with code {}{}{}", code, last.empty() ? "" : ": ", last);
}

}  // namespace

Session::Session(EventLoop& loop, const std::vector<std::string>& command, const os::Environment& environment,
                 rlimit open_files, Handlers handlers)
    : handlers_(std::move(handlers)) {
    auto [own_socket, its_socket] = make_socket_pair(SOCK_STREAM, /*watched=*/true);
    const os::UniqueFd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    // Ignore the socket's closing: on_exit() handles the end, when ssh's exit code is known.
    socket_.emplace(
        loop, std::move(own_socket), [this](std::string_view bytes) { receive(bytes); },
        [](const std::string&) {});
    os::UniqueFd its_stderr;
    std::tie(stderr_, its_stderr) = make_watched_pipe();
    stderr_watch_.emplace(loop, stderr_.get(), Watch::For::reading, [this] { read_stderr(); });
    stderr_watch_->start();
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
    read_stderr();
    if (state_ == State::connecting) {
        was_dropped_ = said_.find("exchange_identification") != std::string::npos &&
                       said_.find("open failed") == std::string::npos &&
                       said_.find("Permission denied") == std::string::npos;
        return break_off(diagnose(said_, code, own_program()));
    }
    const std::vector<std::string> lines = last_lines(said_);
    break_off(fmt::format("its ssh connection ended with code {}{}", code,
                          lines.empty() ? "" : ": " + lines.back()));
}

void Session::close() {
    const bool unfinished = std::exchange(state_, State::over) != State::over;
    socket_->close();
    stderr_watch_->stop();
    if (unfinished && pid_ > 0) ::kill(pid_, SIGTERM);
}

void Session::receive(std::string_view bytes) {
    silent_beats_ = 0;
    received_ += bytes;
    if (state_ == State::connecting) {
        const std::size_t mark = received_.find(kMark);
        if (mark == std::string::npos)
            return void(received_.erase(0, received_.size() - std::min(received_.size(), kMark.size())));
        // The version's frame comes in no packet, and its length may differ from this version's.
        const std::string expected = wire::frame(kLinkVersion), rest = received_.substr(mark + kMark.size());
        if (expected.starts_with(rest) && rest != expected) return;
        const std::size_t size = rest.starts_with(expected) ? expected.size() : rest.size();
        frames_.feed(std::string_view(rest).substr(0, size));
        received_ = rest.substr(size);
    }
    frames_.feed(unpack(received_));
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
        break_off(fmt::format("its ssh connection carries something else ({})", error.what()));
    }
}

void Session::read_stderr() {
    std::array<char, 65536> buffer;
    const ssize_t count = ::read(stderr_.get(), buffer.data(), buffer.size());
    if (count == 0) stderr_watch_->stop();
    if (count > 0) keep_tail(said_, {buffer.data(), static_cast<std::size_t>(count)});
}

void Session::break_off(const std::string& why) {
    if (is_over()) return;
    close();
    handlers_.on_broken(why);
}

}  // namespace rankrun::launcher::ssh
