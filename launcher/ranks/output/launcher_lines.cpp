#include "ranks/output/launcher_lines.hpp"

#include <utility>

namespace rankrun::launcher {

LauncherLines::LauncherLines(EventLoop& loop, Forwarder& forwarder, std::function<bool(int)> is_held_up)
    : forwarder_(forwarder), is_held_up_(std::move(is_held_up)), flush_(loop, [this] { show_prompts(); }) {}

void LauncherLines::take(int launcher, int stream, std::string_view bytes) {
    if (bytes.empty()) return;
    const LineMerger::Source source{launcher, stream};
    Sink& sink = forwarder_.sink_for(stream);
    auto& [text, since] = unfinished_[{launcher, stream}];
    text += bytes;
    since = Clock::now();
    if (const std::size_t last = bytes.rfind('\n'); last != std::string::npos) {
        const std::size_t whole = text.size() - bytes.size() + last + 1;
        sink.lines(source, std::string_view(text).substr(0, whole));
        text.erase(0, whole);
    }
    if (!text.empty() && (text.size() > kLongestLine || text.find('\r') != std::string::npos ||
                          sink.merger().continues(source)))
        sink.merger().fragment(source, std::exchange(text, {}));
    if (text.empty()) unfinished_.erase({launcher, stream});
    if (!unfinished_.empty() && !flush_.active()) flush_.start(kPromptWait);
}

void LauncherLines::flush() {
    for (const auto& [key, line] : std::exchange(unfinished_, {}))
        forwarder_.sink_for(key.second).merger().fragment({key.first, key.second}, line.text);
}

// An unfinished line counts as a prompt if its launcher could have sent the rest of it, but has not.
void LauncherLines::show_prompts() {
    const Time now = Clock::now();
    for (auto entry = unfinished_.begin(); entry != unfinished_.end();) {
        const auto [launcher, stream] = entry->first;
        auto& [text, since] = entry->second;
        if (is_held_up_(launcher)) since = now;
        Sink& sink = forwarder_.sink_for(stream);
        const bool due =
            now - since >= (text.size() < kLongestPrompt && sink.merger().may_write({launcher, stream})
                                ? kPromptWait
                                : sink.patience());
        if (due) sink.merger().fragment({launcher, stream}, text);
        entry = due ? unfinished_.erase(entry) : std::next(entry);
    }
    if (!unfinished_.empty()) flush_.start(kPromptWait);
}

bool LauncherLines::is_full() {
    return forwarder_.sink_for(STDOUT_FILENO).writer().full() ||
           forwarder_.sink_for(STDERR_FILENO).writer().full();
}

}  // namespace rankrun::launcher
