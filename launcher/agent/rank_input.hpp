// What becomes of a launcher's stdin. The rank that --stdin names inherits it, and the others get /dev/null.
//
// Under srun it is a copy of srun's. A launcher without that rank discards it, since srun stalls on a copy
// that is left unread. Under rankrun's own srun, the rank reads through a pipe, so that what it took can be
// counted.
#pragma once

#include "context/context.hpp"
#include "link/messages.hpp"
#include "supervision/event_loop.hpp"

namespace rankrun::launcher {

class RankInput {
public:
    RankInput(EventLoop& loop, const Options& options, const Context& context);

    /// Call for each attempt, before its ranks start.
    void assign(const Seat& seat);
    /// The stdin for a rank.
    int fd(int rank) const;
    /// Negative unless this launcher counts them.
    std::int64_t bytes_read() const;

private:
    void pass_on();

    EventLoop& loop_;
    std::optional<int> reader_;
    bool copied_, counted_, discarding_ = false;
    os::UniqueFd nothing_, ranks_end_, own_end_;
    std::int64_t passed_ = 0;
    std::optional<Watch> readable_, writable_;
};

}  // namespace rankrun::launcher
