#include "start/ssh/streams.hpp"

#include <sys/stat.h>
#include <algorithm>

namespace rankrun::launcher::ssh {

Outputs::Outputs(EventLoop& loop, Forwarder& forwarder, SendDown send)
    : lines_(loop, forwarder, [this](int launcher) { return owed_.contains(launcher); }),
      send_(std::move(send)),
      look_again_(loop, [this] { give_credit(); }) {}

void Outputs::take(int launcher, const Data& data) {
    lines_.take(launcher, data.stream, data.bytes);
    owed_[launcher] += std::ssize(data.bytes);
    give_credit();
}

void Outputs::give_credit() {
    if (lines_.is_full()) {
        if (!look_again_.active()) look_again_.start(std::chrono::milliseconds(2));
        return;
    }
    for (const auto& [launcher, bytes] : std::exchange(owed_, {})) send_(launcher, Credit{bytes});
}

Input::Input(EventLoop& loop, int source, const std::vector<int>& launchers, SendDown send)
    : source_(source), send_(std::move(send)), soon_(loop, [this] { pass_on(); }) {
    for (const int launcher : launchers) credits_[launcher] = kWindow;
    struct stat status {};
    ::fstat(source, &status);
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || ::isatty(source) == 1)
        readable_.emplace(loop, source, Watch::For::reading, [this] { pass_on(); });
    proceed();
}

void Input::take(int launcher, const Credit& credit) {
    if (credits_.contains(launcher)) credits_[launcher] += credit.bytes;
    proceed();
}

void Input::forget(int launcher) {
    credits_.erase(launcher);
    proceed();
}

void Input::proceed() {
    const bool may =
        !credits_.empty() && std::ranges::all_of(credits_, [](const auto& each) { return each.second > 0; });
    if (readable_) return readable_->set_active(may);
    soon_.stop();
    if (may) soon_.start({});
}

void Input::pass_on() {
    Data data{STDIN_FILENO, std::string(std::size_t{64} * 1024, '\0')};
    const ssize_t count = ::read(source_, data.bytes.data(), data.bytes.size());
    if (count < 0 && errno == EAGAIN) return;
    data.bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    for (auto& [launcher, credit] : credits_) {
        send_(launcher, data);
        credit -= std::ssize(data.bytes);
    }
    if (data.bytes.empty()) credits_.clear();
    proceed();
}

}  // namespace rankrun::launcher::ssh
