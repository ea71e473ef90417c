// For a rankrun that has started other launchers: merges their output, which each has cut into lines already,
// but which may arrive in pieces of any size.
#pragma once

#include <map>

#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

class LauncherLines {
public:
    /// `is_held_up` tells whether a launcher's output waits for this process's reader.
    LauncherLines(EventLoop& loop, Forwarder& forwarder, std::function<bool(int launcher)> is_held_up);
    void take(int launcher, int stream, std::string_view bytes);
    /// Shows the lines that are unfinished.
    void flush();
    /// Whether the reader must catch up before more is taken.
    bool is_full();

private:
    static constexpr Clock::duration kPromptWait = std::chrono::milliseconds(100);
    static constexpr std::size_t kLongestPrompt = 4096;
    struct Line {
        std::string text;
        Time since;
    };
    void show_prompts();

    Forwarder& forwarder_;
    std::function<bool(int)> is_held_up_;
    std::map<std::pair<int, int>, Line> unfinished_;  // by launcher and stream
    Timer flush_;
};

}  // namespace rankrun::launcher
