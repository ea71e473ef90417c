#include "diagnosis/stderr_tail.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

bool has_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(
        words, [text](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

// A download can time out or be cut off in the same words.
bool names_a_collective_library(std::string_view text) {
    return has_one_of(text, {"gloo", "c10d", "torch.distributed", "NCCL", "nccl"});
}

// Turns `  File "/src/data.py", line 41 in load` into `load (data.py:41)`.
std::string python_frame_text(std::string_view line) {
    constexpr std::string_view kLine = "\", line ", kIn = " in ";
    const std::size_t path_end = line.rfind(kLine), function = line.rfind(kIn);
    if (path_end == std::string_view::npos || function == std::string_view::npos ||
        function < path_end + kLine.size())
        return "";
    const std::size_t file = line.substr(0, path_end).find_last_of("/\"") + 1,
                      number = path_end + kLine.size();
    return fmt::format("{} ({}:{})", line.substr(function + kIn.size()), line.substr(file, path_end - file),
                       line.substr(number, function - number));
}

std::string condensed_dump(std::string_view dump) {
    constexpr std::size_t kMaxFrames = 12;
    std::vector<std::string> frames;
    std::string after;
    bool has_crashed = false;
    const std::vector<std::string> lines = os::split(dump, '\n');
    for (auto line = lines.begin() + 1; line != lines.end(); ++line) {
        if (line->starts_with("  ")) {
            std::string frame = has_crashed && frames.size() < kMaxFrames ? python_frame_text(*line) : "";
            if (!frame.empty()) frames.push_back(std::move(frame));
        } else if (line->find("(most recent call first)") != std::string::npos) {
            has_crashed = line->starts_with("Current thread") || line->starts_with("Stack");
        } else if (!line->starts_with("Extension modules")) {
            after += *line + '\n';
        }
    }
    return fmt::format("{}{}{}\n{}", lines[0], frames.empty() ? "" : " in ", os::join(frames, " <- "), after);
}

}  // namespace

bool shows_timeout(std::string_view text) {
    return names_a_collective_library(text) &&
           has_one_of(text, {"Timed out waiting", "Timed out after", "collective operation timeout",
                             "Socket Timeout", "wait timeout after", "timeout caused pair closure",
                             "failed to pass monitoredBarrier"});
}

bool shows_missing_rank(std::string_view text) {
    return shows_timeout(text) || has_one_of(text, {"Connection closed by peer", "ncclRemoteError"}) ||
           (names_a_collective_library(text) &&
            has_one_of(text, {"Connection reset by peer", "remote process exited"}));
}

// gloo notices a closed connection at once, and so would not have waited until its time limit.
bool may_follow_an_exit(std::string_view text) {
    return !has_one_of(text,
                       {"ms for recv operation", "ms for send operation", "timeout caused pair closure"});
}

std::string condensed_tail(std::string_view text) {
    constexpr std::size_t kLongest = 4096;
    const std::size_t dump = text.rfind("Fatal Python error: ");
    std::string tail(text.substr(0, dump));
    if (dump != std::string_view::npos) {
        std::string without_returns(text.substr(dump));  // a pseudo-terminal may have added them
        std::erase(without_returns, '\r');
        tail += condensed_dump(without_returns);
    }
    return tail.substr(tail.size() - std::min(tail.size(), kLongest));
}

}  // namespace rankrun::launcher
