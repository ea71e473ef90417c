#include "ranks/node_check.hpp"

#include <fmt/core.h>

#include "io/pipes.hpp"
#include "job/exit_codes.hpp"

namespace rankrun::launcher {

NodeCheck::NodeCheck(EventLoop& loop, RankSet& children, const std::vector<std::string>& command,
                     const os::Environment& environment, Duration limit,
                     std::function<void(std::string)> done)
    : loop_(loop),
      children_(children),
      limit_(limit),
      done_(std::move(done)),
      command_(std::make_shared<Command>()),
      deadline_(loop,
                [this] {
                    finish(fmt::format("did not end within {} (--startup-timeout)", duration_text(limit_)));
                }),
      next_try_(loop, [this] { start(); }) {
    command_->environment = environment;
    deadline_.start(limit);
    loop.in_background(
        [found = command_, command] {
            try {
                found->program.emplace(command, found->environment);
            } catch (const ExitError& error) {
                found->error = error.what();
            }
        },
        [this, found = command_](bool succeeded) {
            if (found->wanted && succeeded) start();
        });
}

NodeCheck::~NodeCheck() {
    command_->wanted = false;
    children_.watch_helper(0, {});
}

void NodeCheck::start() {
    if (!command_->program) return finish("failed: " + command_->error);
    if (children_.paused()) {
        deadline_.stop();
        return next_try_.start(std::chrono::milliseconds(50));
    }
    deadline_.start(limit_);
    os::UniqueFd written;
    std::tie(output_, written) = make_pipe();
    ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    command_->spawn.emplace(*command_->program, command_->environment,
                            SpawnRequest{.standard = {nothing.get(), written.get(), written.get()}});
    loop_.in_background(
        [started = command_] {
            while (!started->spawn->arrives_by(Clock::now() + std::chrono::seconds(1))) {
            }
        },
        [](bool /*succeeded*/) {});
    readable_.emplace(loop_, output_.get(), Watch::For::reading, [this] { read_some(); }).start();
    children_.watch_helper(command_->spawn->pid(), [this](int code) { on_exit(code); });
}

void NodeCheck::on_exit(int code) {
    try {
        command_->spawn->runs();
    } catch (const ExitError& error) {
        return finish(fmt::format("failed: {}", error.what()));
    }
    finish(code == 0 ? "" : fmt::format("exited with code {}", code));
}

bool NodeCheck::read_some() {
    std::array<char, 65536> buffer{};
    const ssize_t count = ::read(output_.get(), buffer.data(), buffer.size());
    if (count == 0) readable_->stop();
    if (count <= 0) return false;
    constexpr std::size_t kKept = 4096;
    tail_.append(buffer.data(), static_cast<std::size_t>(count));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kKept));
    return true;
}

void NodeCheck::finish(const std::string& what) {
    command_->wanted = false;
    deadline_.stop();
    if (command_->spawn) {
        ::kill(-command_->spawn->pid(), SIGKILL);
        children_.watch_helper(0, {});
        read_some();
        readable_->stop();
    }
    const std::vector<std::string> lines = last_lines(tail_);
    done_(what.empty() ? "" : "its --node-check " + what + (lines.empty() ? "" : ": " + lines.back()));
}

}  // namespace rankrun::launcher
