// The starter's side of the job's stdin, stdout and stderr.
#pragma once

#include <map>

#include "ranks/output/forwarder.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher::ssh {

using SendDown = std::function<void(int launcher, const Down&)>;

/// Merges the launchers' output, which each has cut into lines already, and gives credit while there is room.
class Outputs {
public:
    Outputs(EventLoop& loop, Forwarder& forwarder, SendDown send);
    void take(int launcher, const Data& data);
    /// Shows the lines that are unfinished.
    void flush();

private:
    static constexpr Clock::duration kPromptWait = std::chrono::milliseconds(100);
    static constexpr std::size_t kLongestPrompt = 4096;
    struct Line {
        std::string text;
        Time since;
    };
    void show_prompts();
    void give_credit();

    Forwarder& forwarder_;
    SendDown send_;
    std::map<std::pair<int, int>, Line> unfinished_;  // by launcher and stream
    std::map<int, std::int64_t> owed_;
    Timer flush_, look_again_;
};

/// Copies stdin to the launchers that may have its reader, as fast as the slowest takes it.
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
    std::optional<Watch> readable_;  // a file cannot be watched, and is always ready
    Timer soon_;
};

}  // namespace rankrun::launcher::ssh
