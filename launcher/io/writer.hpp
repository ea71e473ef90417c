// Writes to a descriptor on a thread of its own, so that a stalled reader or file system cannot stall the
// event loop. O_NONBLOCK would not do: files ignore it, and stdout's flags are shared with other processes.
// The thread exists only while there is something to write, and for a moment after.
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
    /// Both callbacks run on the loop. After `on_error`, whatever is written is dropped.
    Writer(EventLoop& loop, int fd, Callback on_progress, std::function<void(int code)> on_error);
    /// Waits for the queue; a launcher that gives up on its reader exits without destroying this.
    ~Writer();

    void write(std::string_view bytes);

    /// Each asks for `on_progress` when its answer may have changed.
    bool full();
    bool finished();

    /// Blocks until it has finished, or until `deadline`.
    void wait_until(Time deadline);

    std::size_t backlog();
    bool mid_line() const { return mid_line_; }
    /// Counts up as the reader takes bytes.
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
