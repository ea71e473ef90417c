// One of the launcher's own outputs, which many ranks' streams feed.
#pragma once

#include <string>

#include "io/writer.hpp"
#include "ranks/output/line_merger.hpp"

namespace rankrun::launcher {

class Sink {
public:
    /// `on_progress` is called when the writer has made room or finished. A write error throws from the loop.
    Sink(EventLoop& loop, int fd, bool tagged, bool framed, Callback on_progress);

    void lines(const LineMerger::Source& source, std::string_view text);
    /// For text whose sender cannot be made to wait: a full sink takes 1 MiB more, and then refuses.
    bool admit(std::size_t size);
    LineMerger& merger() { return merger_; }
    Writer& writer() { return writer_; }

    int fd() const { return fd_; }
    bool is_terminal() const { return terminal_; }
    /// How long one rank's unfinished line may keep the others waiting.
    Clock::duration patience() const;

private:
    void write(std::string_view bytes);

    int fd_;
    bool terminal_;
    std::optional<std::string> frame_;  // if it writes frames: the latest
    Writer writer_;
    LineMerger merger_;
    Timer release_;
    std::size_t overdraft_ = 0;  // what admit() was offered since it last found room
};

}  // namespace rankrun::launcher
