// Forwards stdin to the srun or ssh that rankrun starts. Those tools consume all the input that they can,
// whether or not a rank wants it, which would end a shell's `while read` loop. So rankrun preserves the input
// that no rank has read:
//
// - A file is rewound when the job ends.
// - A pipe is enlarged to 1 MiB, and its data is copied with tee(2), which does not consume it. The data is
//   consumed only when the launchers have reported how much the ranks read.
// - Any other kind of stdin is passed on as it is.
//
// If the pipe fills up, its writer could not continue. The forwarder then switches from copying to streaming,
// which consumes the data as it goes.
#pragma once

#include "io/event_loop.hpp"
#include "job/options.hpp"
#include "ranks/front.hpp"

namespace rankrun::launcher {

class StdinForwarder {
public:
    StdinForwarder(EventLoop& loop, int source);

    /// Returns the descriptor from which srun or ssh should read.
    int fd() const { return child_end_ ? child_end_.get() : source_; }
    /// Call this once the job has ended. Leaves the source as if exactly `read` bytes had been read from it.
    /// If `read` is negative, everything that was forwarded counts as read. Returns false if input was
    /// consumed that perhaps no rank wanted.
    bool settle(std::int64_t read);

private:
    void pump();
    bool copy_more();
    void discard(int from, std::int64_t bytes) const;

    EventLoop& loop_;
    int source_;
    off_t file_start_ = -1;
    os::UniqueFd child_end_, to_child_, copy_out_, copy_in_, nothing_;
    std::int64_t copied_ = 0;  // how many of the bytes still in the source have been copied
    bool full_ = false, streaming_ = false;
    std::optional<Watch> readable_, writable_;
    Timer look_again_;
};

/// Like run_front(), for a `child` that forwards stdin to other hosts or to gdb. The child reads `source`.
/// `shared` tells it that other programs may read that source after this job. If stdin is a terminal, the
/// front reads it and pipes it to the child, which is not in the terminal's foreground process group.
int run_forwarding_stdin(const ProgramOptions& options, FrontPlan plan,
                         const std::function<void(Lifeline&, int source, bool shared)>& child);

}  // namespace rankrun::launcher
