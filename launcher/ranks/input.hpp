// What becomes of a launcher's stdin. The rank that --stdin names inherits it, and the others get /dev/null.
//
// Under srun or ssh it is a copy of theirs. A launcher without that rank discards it, since srun stalls on a
// copy that is left unread. Under rankrun's own srun, or if the job may restart, the rank reads through a
// pipe, so that what it took can be counted.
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

    /// Call for each attempt, before its ranks start. A later attempt reads a file from the start again; of
    /// other input it gets only the rest, and the result is then a notice.
    std::string assign(const NodeAssignment& node, int attempt);
    /// The stdin for a rank.
    int fd(int rank) const;
    /// Negative unless this launcher counts them.
    std::int64_t bytes_read() const;

    /// Call before exiting. srun aborts a step whose node hangs up on input that is still arriving, so this
    /// waits a moment while input is being discarded.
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
    std::atomic<std::int64_t> discarded_ = 0;  // 0 again at the end of the input
    std::optional<Watch> readable_, writable_;
};

}  // namespace rankrun::launcher
