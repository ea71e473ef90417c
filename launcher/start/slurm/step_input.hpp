// stdin for rankrun's own srun. srun reads all that it can, whether or not a rank wants it, which ends a
// shell's `while read` loop. So what no rank has read is given back: a file is wound back, and a pipe is only
// copied from, with tee(2), until the launchers have said how much to take.
//
//     copying --the pipe is full--> streaming, as its writer could not go on otherwise
//
// A pipe is first enlarged to 1 MiB. Other kinds of stdin go to srun as they are.
#pragma once

#include "io/event_loop.hpp"

namespace rankrun::launcher {

class StepInput {
public:
    StepInput(EventLoop& loop, int source);

    /// What srun is to read.
    int fd() const { return sruns_end_ ? sruns_end_.get() : source_; }
    /// Once srun has ended: leaves the source as if `read` bytes had been read from it, or all that srun got
    /// if that is negative. False if input is gone that perhaps nobody wanted.
    bool settle(std::int64_t read);

private:
    void pump();
    bool copy_more();
    void discard(int from, std::int64_t bytes) const;

    EventLoop& loop_;
    int source_;
    off_t file_start_ = -1;
    os::UniqueFd sruns_end_, to_srun_, copy_out_, copy_in_, nothing_;
    std::int64_t copied_ = 0;  // of the bytes that are still in the source
    bool full_ = false, streaming_ = false;
    std::optional<Watch> readable_, writable_;
    Timer look_again_;
};

}  // namespace rankrun::launcher
