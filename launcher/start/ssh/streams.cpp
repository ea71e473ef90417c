#include "start/ssh/streams.hpp"

#include <sys/stat.h>
#include <algorithm>

namespace rankrun::launcher::ssh {

Outputs::Outputs(EventLoop& loop, Forwarder& forwarder, SendDown send)
    : forwarder_(forwarder),
      send_(std::move(send)),
      flush_(loop, [this] { show_prompts(); }),
      look_again_(loop, [this] { give_credit(); }) {}

void Outputs::take(int launcher, const Data& data) {
    const LineMerger::Speaker speaker{launcher, data.stream};
    Sink& sink = forwarder_.sink_for(data.stream);
    auto& [text, since] = unfinished_[{launcher, data.stream}];
    text += data.bytes;
    since = Clock::now();
    if (const std::size_t last = data.bytes.rfind('\n'); last != std::string::npos) {
        const std::size_t whole = text.size() - data.bytes.size() + last + 1;
        sink.lines(speaker, std::string_view(text).substr(0, whole));
        text.erase(0, whole);
    }
    if (!text.empty() && (text.size() > kLongestLine || text.find('\r') != std::string::npos ||
                          sink.merger().continues(speaker)))
        sink.merger().fragment(speaker, std::exchange(text, {}));
    if (text.empty()) unfinished_.erase({launcher, data.stream});
    if (!unfinished_.empty() && !flush_.active()) flush_.start(kPromptWait);
    owed_[launcher] += std::ssize(data.bytes);
    give_credit();
}

void Outputs::flush() {
    for (const auto& [key, line] : std::exchange(unfinished_, {}))
        forwarder_.sink_for(key.second).merger().fragment({key.first, key.second}, line.text);
}

// A line is taken for a prompt if its launcher could have sent the rest, and has not.
void Outputs::show_prompts() {
    const Time now = Clock::now();
    for (auto entry = unfinished_.begin(); entry != unfinished_.end();) {
        const auto [launcher, stream] = entry->first;
        auto& [text, since] = entry->second;
        if (owed_.contains(launcher)) since = now;
        Sink& sink = forwarder_.sink_for(stream);
        const bool due = now - since >=
                         (text.size() < kLongestPrompt && sink.merger().floor_is_free_for({launcher, stream})
                              ? kPromptWait
                              : sink.patience());
        if (due) sink.merger().fragment({launcher, stream}, text);
        entry = due ? unfinished_.erase(entry) : std::next(entry);
    }
    if (!unfinished_.empty()) flush_.start(kPromptWait);
}

void Outputs::give_credit() {
    if (forwarder_.sink_for(STDOUT_FILENO).writer().full() ||
        forwarder_.sink_for(STDERR_FILENO).writer().full()) {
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
    const bool may = !credits_.empty() && std::all_of(credits_.begin(), credits_.end(),
                                                      [](const auto& each) { return each.second > 0; });
    if (readable_) return may ? readable_->start() : readable_->stop();
    may ? soon_.start({}) : soon_.stop();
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
