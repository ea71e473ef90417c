// Writes to a descriptor on a separate thread, so that a stalled reader or file system cannot stall the event
// loop. O_NONBLOCK is no alternative: regular files ignore it, and stdout's flags are shared with other
// processes. The thread exists only while there is something to write, and for a moment afterwards.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <string>
#include <thread>

#include "io/event_loop.hpp"

namespace rankrun::launcher {

class Writer {
public:
    /// Both callbacks run on the loop. After `on_error` has been called, all further writes are dropped.
    Writer(EventLoop& loop, int fd, Callback on_progress, std::function<void(int code)> on_error);
    /// Waits until the queue is written. A launcher that gives up on a stalled reader must therefore exit
    /// without destroying the Writer.
    ~Writer();

    void write(std::string_view bytes);

    /// If full() returns true or finished() returns false, `on_progress` is called when that may have
    /// changed.
    bool full();
    bool finished();

    /// Blocks until everything is written, or until `deadline`.
    void wait_until(Time deadline);

    std::size_t backlog();
    bool mid_line() const { return mid_line_; }
    /// Returns a counter that rises as the reader consumes bytes.
    std::uint64_t progress() const { return progress_; }

private:
    void run();

    EventLoop& loop_;
    int fd_;
    Callback on_progress_;
    std::function<void(int)> on_error_;
    std::atomic<std::uint64_t> progress_ = 0;
    bool mid_line_ = false;

    std::mutex mutex_;
    std::condition_variable queued_, written_;
    std::string queue_;
    bool writing_ = false, awaited_ = false, broken_ = false, closing_ = false, running_ = false;
    std::thread thread_;
};

}  // namespace rankrun::launcher
