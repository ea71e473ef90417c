// The starter's side of the job's stdin, stdout and stderr under ssh, with credit-based flow control.
#pragma once

#include <map>

#include "ranks/output/launcher_lines.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher::ssh {

using SendDown = std::function<void(int launcher, const Down&)>;

/// Merges the launchers' output, and grants them more credit as long as the output buffer has room.
class Outputs {
public:
    Outputs(EventLoop& loop, Forwarder& forwarder, SendDown send);
    void take(int launcher, const Data& data);
    /// Writes out any unfinished lines.
    void flush() { lines_.flush(); }

private:
    void give_credit();

    LauncherLines lines_;
    SendDown send_;
    std::map<int, std::int64_t> owed_;
    Timer look_again_;
};

/// Copies stdin to each launcher that may run the rank which reads it, at the pace of the slowest launcher.
class Input {
public:
    Input(EventLoop& loop, int source, const std::vector<int>& launchers, SendDown send);
    void take(int launcher, const Credit& credit);
    void forget(int launcher);

private:
    void proceed();
    void pass_on();

    int source_;
    SendDown send_;
    std::map<int, std::int64_t> credits_;
    std::optional<Watch> readable_;  // unset for a file, which cannot be watched and is always ready
    Timer soon_;
};

}  // namespace rankrun::launcher::ssh
