#include "ranks/node_check.hpp"

#include <fmt/core.h>

#include "io/pipes.hpp"

namespace rankrun::launcher {

NodeCheck::NodeCheck(EventLoop& loop, RankSet& children, const std::vector<std::string>& command,
                     const os::Environment& environment, Duration limit,
                     std::function<void(std::string)> done)
    : children_(children), done_(std::move(done)), deadline_(loop, [this, limit] {
          finish(fmt::format("did not end within {} (--startup-timeout)", duration_text(limit)));
      }) {
    os::UniqueFd written;
    std::tie(output_, written) = make_pipe();
    ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    pid_ = Spawn({command, environment}, environment,
                 {.standard = {nothing.get(), written.get(), written.get()}})
               .finish();
    readable_.emplace(loop, output_.get(), Watch::For::reading, [this] { read_some(); }).start();
    children_.watch_helper(
        pid_, [this](int code) { finish(code == 0 ? "" : fmt::format("exited with code {}", code)); });
    deadline_.start(limit);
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
    ::kill(-pid_, SIGKILL);
    children_.watch_helper(0, {});
    deadline_.stop();
    read_some();
    readable_->stop();
    const std::vector<std::string> lines = last_lines(tail_);
    done_(what.empty() ? "" : "its --node-check " + what + (lines.empty() ? "" : ": " + lines.back()));
}

}  // namespace rankrun::launcher
