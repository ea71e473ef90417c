// Connects a launcher's stdin to its ranks. The rank that --stdin names inherits it, and the other ranks get
// /dev/null.
//
// Under srun or ssh, a launcher's stdin is a copy of that program's stdin. A launcher that does not run the
// reading rank discards its copy, because srun stalls if a copy is left unread. Under rankrun's own srun, or
// if the job may restart, the rank reads through a pipe, so that rankrun can count the bytes that it
// consumed.
#pragma once

#include <atomic>

#include "io/event_loop.hpp"
#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"

namespace rankrun::launcher {

class RankInput {
public:
    RankInput(EventLoop& loop, std::optional<int> reader, const FailureRules& failure, const Role& role);

    /// Call this for each attempt, before its ranks start. If stdin is a file, a later attempt reads it from
    /// the start again. Other input cannot be rewound, so the attempt gets only what is left, and this
    /// returns a notice that says so. Otherwise it returns "".
    std::string assign(const NodeAssignment& node, int attempt, bool input_is_elsewhere);
    /// Returns the descriptor to give a rank as its stdin.
    int fd(int rank) const;
    /// Returns how many bytes the rank has read, or a negative number if this launcher does not count them.
    std::int64_t bytes_read() const;

    /// Call this before exiting. It waits a moment while input is still being discarded, because srun aborts
    /// a step if a node hangs up while input is arriving.
    void let_discarding_end() const;

private:
    std::string start_again() const;
    void pass_on();

    EventLoop& loop_;
    std::optional<int> reader_;
    bool copied_, counted_, discarding_ = false;
    os::UniqueFd nothing_, ranks_end_, own_end_;
    off_t start_ = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
    std::int64_t passed_ = 0;
    std::atomic<std::int64_t> discarded_ = 0;  // reset to 0 at the end of the input
    std::optional<Watch> readable_, writable_;
};

}  // namespace rankrun::launcher
