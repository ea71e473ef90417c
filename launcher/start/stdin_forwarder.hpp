// stdin for rankrun's own srun or ssh. Those take all that they can, whether or not a rank wants it, which
// ends a shell's `while read` loop. So what no rank has read is given back: a file is wound back, and a pipe
// is only copied from, with tee(2), until the launchers have said how much to take.
//
//     copying --the pipe is full--> streaming, as its writer could not go on otherwise
//
// A pipe is first enlarged to 1 MiB. Other kinds of stdin go as they are.
#pragma once

#include "io/event_loop.hpp"
#include "job/options.hpp"
#include "ranks/front.hpp"

namespace rankrun::launcher {

class StdinForwarder {
public:
    StdinForwarder(EventLoop& loop, int source);

    /// What is to be read.
    int fd() const { return child_end_ ? child_end_.get() : source_; }
    /// Once the job has ended: leaves the source as if `read` bytes had been read from it, or all that was
    /// taken if that is negative. False if input is gone that perhaps nobody wanted.
    bool settle(std::int64_t read);

private:
    void pump();
    bool copy_more();
    void discard(int from, std::int64_t bytes) const;

    EventLoop& loop_;
    int source_;
    off_t file_start_ = -1;
    os::UniqueFd child_end_, to_child_, copy_out_, copy_in_, nothing_;
    std::int64_t copied_ = 0;  // of the bytes that are still in the source
    bool full_ = false, streaming_ = false;
    std::optional<Watch> readable_, writable_;
    Timer look_again_;
};

/// run_front() for a `child` that passes stdin on, to other hosts or to gdb. It reads `source`, which is
/// `shared` if others may read it after this job. The child is not in a terminal's foreground group, so the
/// front reads that for it.
int run_forwarding_stdin(const ProgramOptions& options, FrontPlan plan,
                         const std::function<void(Lifeline&, int source, bool shared)>& child);

}  // namespace rankrun::launcher
