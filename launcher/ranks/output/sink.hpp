// The launcher's own stdout or stderr, which many ranks' streams write into.
#pragma once

#include <string>

#include "io/writer.hpp"
#include "ranks/output/line_folder.hpp"
#include "ranks/output/line_merger.hpp"

namespace rankrun::launcher {

class Sink {
public:
    /// `fd` stands for `stream`, which is STDOUT_FILENO or STDERR_FILENO. `on_progress` is called when the
    /// writer has made room or finished. A write error is thrown from the loop.
    Sink(EventLoop& loop, int fd, int stream, bool tagged, bool framed, Callback on_progress);

    void lines(const LineMerger::Source& source, std::string_view text);
    /// Returns whether the sink can take `size` bytes from a sender that cannot be made to wait. A full sink
    /// accepts 1 MiB more of such text, and then refuses it.
    bool admit(std::size_t size);
    /// Turns --fold-output on.
    void fold();
    /// Passes all lines that are being held back on to the writer.
    void release();
    LineMerger& merger() { return merger_; }
    Writer& writer() { return writer_; }

    int fd() const { return fd_; }
    bool is_terminal() const { return terminal_; }
    /// Returns how long one rank's unfinished line may keep the other ranks waiting.
    Clock::duration patience() const;

private:
    void take_merged(std::string_view bytes);
    void write(std::string_view bytes);

    int fd_;
    bool terminal_;
    std::optional<std::string> frame_;  // the latest frame; set only if this sink writes frames
    Writer writer_;
    LineMerger merger_;
    Timer release_;
    std::optional<LineFolder> folder_;
    Timer fold_timer_;
    std::size_t overdraft_ = 0;  // the bytes offered to admit() since it last found room in the writer
};

}  // namespace rankrun::launcher
