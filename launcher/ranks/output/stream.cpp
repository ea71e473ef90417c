#include "ranks/output/stream.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <array>
#include <ctime>

#include "io/limits.hpp"
#include "io/terminal.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kUsualPipeSize = 65536;
constexpr std::size_t kStdioBlock = 4096;
constexpr std::size_t kStderrTail = 16384;  // enough for the stacks that Python prints at a crash
constexpr auto kPromptDelay = std::chrono::milliseconds(50);
constexpr auto kSlowLine = std::chrono::seconds(1);

std::string time_stamp() {
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME, &now);
    std::tm local{};
    std::array<char, 32> text{};
    std::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&now.tv_sec, &local));
    return fmt::format("{}.{:03} ", text.data(), now.tv_nsec / 1000000);
}

}  // namespace

Stream::Stream(EventLoop& loop, Sink& sink, Setup setup)
    : sink_(sink),
      setup_(std::move(setup)),
      source_(open_source()),
      readable_(loop, source_.get(), Watch::For::reading,
                [this] {
                    if (last_call_) return catch_up(/*force=*/false);
                    read_once(/*force=*/false);
                }),
      fragment_timer_(loop, [this] { consider_fragment(); }) {
    copy_window_size();
    readable_.start();
}

os::UniqueFd Stream::open_source() {
    const bool terminal = sink_.is_terminal() || setup_.buffering != Buffering::as_sink;
    os::UniqueFd source = setup_.terminal >= 0 ? os::UniqueFd(::fcntl(setup_.terminal, F_DUPFD_CLOEXEC, 0))
                          : terminal           ? open_pseudo_terminal()
                                               : os::UniqueFd();
    if (source) rank_end_ = open_slave(source.get());
    if (!rank_end_) source.reset();
    if (!source && setup_.buffering == Buffering::lines)
        throw resource_error("--line-buffered needs a pseudo-terminal for each rank, and cannot get one");
    if (!source) std::tie(source, rank_end_) = make_pipe();
    ::fcntl(source.get(), F_SETFL, O_NONBLOCK);
    return source;
}

void Stream::copy_window_size() const {
    winsize size{};
    if (sink_.is_terminal() && source_ && ::ioctl(sink_.fd(), TIOCGWINSZ, &size) == 0) {
        ::ioctl(source_.get(), TIOCSWINSZ, &size);
    }
}

void Stream::resume() {
    if (ended()) return;
    readable_.start();
    if (last_call_) catch_up(false);
}

void Stream::catch_up(bool force) {
    // This many reads take more than a pipe holds. The limit is for a rank's child that never stops writing.
    constexpr int kMaxReads = 32;
    for (int i = 0; i < kMaxReads && !ended() && read_once(force); ++i) {
    }
}

bool Stream::insert(std::string_view lines) {
    if ((setup_.copy != nullptr && setup_.copy->backlog() > kLongestLine) || !sink_.admit(lines.size()))
        return false;
    catch_up(false);
    forward(lines);
    keep(lines);
    return true;
}

void Stream::expect_no_more() {
    last_call_ = true;
    catch_up(false);
}

bool Stream::read_once(bool force) {
    if (!force && (sink_.writer().full() || (setup_.copy != nullptr && setup_.copy->full()) ||
                   (setup_.filter && setup_.filter->is_full()))) {
        if (readable_.active()) setup_.on_pause(*this);
        readable_.stop();
        return false;
    }
    const std::span<char> buffer = setup_.buffer;
    const ssize_t count = ::read(source_.get(), buffer.data(), buffer.size());
    if (count <= 0) {
        const bool is_open = count < 0 && errno == EAGAIN;  // a pseudo-terminal ends with EIO
        if (!is_open || last_call_) end(is_open);
        return false;
    }
    const std::string_view bytes(buffer.data(), static_cast<std::size_t>(count));
    if (bytes.size() == kUsualPipeSize && !std::exchange(widened_, true)) setup_.on_flood(source_.get());
    forward(bytes);
    keep(bytes);
    return true;
}

void Stream::keep(std::string_view bytes) {
    if (setup_.source.stream == STDERR_FILENO) {
        tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), kStderrTail));
        if (tail_.size() > 2 * kStderrTail) tail_.erase(0, tail_.size() - kStderrTail);
    }
    setup_.recent->note(rank(), setup_.source.stream, bytes);
    if (setup_.copy != nullptr) setup_.copy->write(bytes);
    if (setup_.filter) setup_.filter->take(bytes);
}

void Stream::forward(std::string_view bytes) {
    if (!setup_.shown) return;
    if (setup_.timestamps) setup_.source.stamp = time_stamp();
    burst_ += bytes.size();
    if (const auto last = bytes.rfind('\n'); last != std::string_view::npos) {
        std::string_view whole = bytes.substr(0, last + 1);
        bytes.remove_prefix(whole.size());
        if (!fragment_.empty()) {
            const std::size_t rest = whole.find('\n') + 1;
            *setup_.unfinished += rest;
            sink_.lines(setup_.source, fragment_.append(whole.substr(0, rest)));
            whole.remove_prefix(rest);
            drop_fragment();
        }
        if (!whole.empty()) sink_.lines(setup_.source, whole);
    }
    if (bytes.empty()) {
        burst_ = 0;
        return;
    }
    if (fragment_.empty()) fragment_began_ = Clock::now();
    fragment_ += bytes;
    grew_ = true;
    *setup_.unfinished += bytes.size();
    const std::size_t longest = *setup_.unfinished > kMaxUnfinished ? kShortLine : kLongestLine;
    if (setup_.alone || fragment_.size() > longest || sink_.merger().continues(setup_.source)) {
        show_fragment();
    } else if (!fragment_timer_.active()) {
        fragment_timer_.start(kPromptDelay);
    }
}

// Decides whether the unfinished line is a prompt or a progress bar, which must be shown, or an ordinary line
// whose end will arrive soon.
void Stream::consider_fragment() {
    if (fragment_.empty()) return;
    const bool redrawn = fragment_.find('\r') != std::string::npos;
    if (burst_ % kStdioBlock == 0 && !redrawn) return;  // stdio cut the line where its buffer was full

    int unread = 0;
    ::ioctl(source_.get(), FIONREAD, &unread);
    if (unread > 0 && !redrawn) fragment_began_ = Clock::now();
    const auto age = Clock::now() - fragment_began_;
    const bool quiet = !std::exchange(grew_, false) && unread == 0;
    const bool due = redrawn || (quiet && fragment_.size() < kStdioBlock) || age > kSlowLine;
    if (due && (sink_.merger().may_write(setup_.source) || age > sink_.patience())) {
        show_fragment();
    } else {
        fragment_timer_.start(kPromptDelay);
    }
}

void Stream::show_fragment() {
    sink_.merger().fragment(setup_.source, fragment_);
    drop_fragment();
}

void Stream::drop_fragment() {
    *setup_.unfinished -= fragment_.size();
    std::string().swap(fragment_);
}

void Stream::end(bool is_still_open) {
    if (setup_.filter) setup_.filter->end_line();
    if (!fragment_.empty()) show_fragment();
    if (sink_.merger().continues(setup_.source)) sink_.merger().release();
    fragment_timer_.stop();
    readable_.stop();
    if (is_still_open && setup_.on_still_open) setup_.on_still_open(std::move(source_));
    source_.reset();
    setup_.on_end();
}

}  // namespace rankrun::launcher
