// Merges the output of other launchers, in the rankrun that started them. Each launcher has already cut its
// output into lines, but the output may arrive here in pieces of any size.
#pragma once

#include <map>

#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

class LauncherLines {
public:
    /// `is_held_up` returns whether a launcher's output is waiting for the reader of this process's output.
    LauncherLines(EventLoop& loop, Forwarder& forwarder, std::function<bool(int launcher)> is_held_up);
    void take(int launcher, int stream, std::string_view bytes);
    /// Prints all unfinished lines.
    void flush();
    /// Whether the reader must catch up before take() is called again.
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
