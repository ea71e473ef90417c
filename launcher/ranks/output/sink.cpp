#include "ranks/output/sink.hpp"

#include "os/system_error.hpp"
#include "ranks/output/framing.hpp"

namespace rankrun::launcher {

Sink::Sink(EventLoop& loop, int fd, int stream, bool tagged, bool framed, Callback on_progress)
    : fd_(fd),
      terminal_(::isatty(fd) == 1),
      frame_(framed ? std::optional(std::string()) : std::nullopt),
      writer_(loop, fd, std::move(on_progress),
              [stream](int code) {
                  throw os::SystemError(
                      stream == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr", code);
              }),
      merger_(tagged, [this](std::string_view bytes) { take_merged(bytes); }),
      release_(loop, [this] { merger_.release(); }),
      fold_timer_(loop, [this] { folder_->flush(); }) {}

void Sink::fold() {
    folder_.emplace([this](std::string_view bytes) { write(bytes); });
}

void Sink::release() {
    merger_.release();
    if (folder_) folder_->flush();
}

void Sink::take_merged(std::string_view bytes) {
    if (!folder_) return write(bytes);
    const bool held_lines = folder_->holds_lines();
    folder_->take(bytes);
    if (!held_lines && folder_->holds_lines()) fold_timer_.start(std::chrono::milliseconds(500));
}

void Sink::write(std::string_view bytes) {
    if (!frame_) return writer_.write(bytes);
    make_frame(*frame_, bytes);
    writer_.write(*frame_);
}

void Sink::lines(const LineMerger::Source& source, std::string_view text) {
    const bool waited = merger_.lines_wait();
    merger_.lines(source, text);
    if (merger_.lines_wait() == waited) return;
    if (waited) {
        release_.stop();
    } else {
        release_.start(patience());
    }
}

bool Sink::admit(std::size_t size) {
    constexpr std::size_t kLargestOverdraft = std::size_t{1} << 20;
    overdraft_ = writer_.full() ? overdraft_ + size : 0;
    return overdraft_ <= kLargestOverdraft;
}

Clock::duration Sink::patience() const {
    return std::chrono::milliseconds(terminal_ ? 500 : 2000);
}

}  // namespace rankrun::launcher
