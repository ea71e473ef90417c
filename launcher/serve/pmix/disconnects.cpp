#include "serve/pmix/disconnects.hpp"

#include <sys/socket.h>
#include <utility>

namespace rankrun::launcher {

PmixDisconnects::PmixDisconnects(EventLoop& loop) : loop_(loop), timer_(loop, [this] { finish(); }) {}

void PmixDisconnects::close(Connection& to_library) {
    constexpr auto kLimit = std::chrono::seconds(2);
    if (!to_library.open()) return;
    ::shutdown(to_library.fd(), SHUT_WR);
    closing_.emplace_back(
        loop_, to_library.release(), [](std::string_view /*late_reply*/) {},
        [this](const std::string& /*why*/) {
            --open_;
            if (open_ == 0) timer_.start({});  // a connection's own handler must not destroy it
        });
    ++open_;
    timer_.start(kLimit);
}

void PmixDisconnects::then(Callback task) {
    tasks_.push_back(std::move(task));
    if (!pending()) finish();
}

void PmixDisconnects::finish() {
    closing_.clear();
    open_ = 0;
    for (Callback& task : std::exchange(tasks_, {})) loop_.post(std::move(task));
}

}  // namespace rankrun::launcher
