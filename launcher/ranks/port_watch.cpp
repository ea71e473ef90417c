#include "ranks/port_watch.hpp"

#include <fmt/core.h>
#include <fstream>
#include <sstream>

#include "job/wording.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

bool has_listener(const char* table, std::uint16_t port) {
    const std::string ending = fmt::format(":{:04X}", port);
    std::ifstream lines(table);
    std::string line;
    for (std::getline(lines, line); std::getline(lines, line);) {
        std::string number, local, remote, state;
        std::istringstream(line) >> number >> local >> remote >> state;
        if (state != "0A") return false;  // 0A is LISTEN, and the kernel lists those sockets first
        if (local.ends_with(ending)) return true;
    }
    return false;
}

}  // namespace

PortWatch::PortWatch(EventLoop& loop, std::uint16_t port, Duration limit, const RankSet& ranks,
                     Callback on_open)
    : port_(port),
      limit_(limit),
      deadline_(Clock::now() + limit),
      ranks_(ranks),
      on_open_(std::move(on_open)),
      timer_(loop, [this] { look(); }) {
    timer_.start({});
}

void PortWatch::look() {
    if (has_listener("/proc/net/tcp", port_) || has_listener("/proc/net/tcp6", port_)) return on_open_();
    if (ranks_.paused()) deadline_ = Clock::now() + limit_;
    if (Clock::now() < deadline_) return timer_.start(std::chrono::milliseconds(20));
    throw Error(
        fmt::format("rank 0 did not listen on TCP port {} within {} (--startup-timeout), and --wait-for-port "
                    "holds the others back",
                    port_, duration_text(limit_)));
}

}  // namespace rankrun::launcher
