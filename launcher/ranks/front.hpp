// The launcher's first process, which the shell or Slurm started. It forks a child to do the work, relays
// signals to it, and exits with its code. Both are subreapers in different process groups, so whichever is
// killed, and even if a whole group is, the other inherits the job's processes and cleans up.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// The child's tie to the front.
class Lifeline {
public:
    Lifeline(os::UniqueFd socket, pid_t front_group)
        : socket_(std::move(socket)), front_group_(front_group) {}

    /// Waits for what the front's `meanwhile` sends. Gives nothing if the front is gone.
    std::optional<std::string> receive();
    /// Apart from that message, this turns readable only when the front is gone.
    int fd() const { return socket_.get(); }
    bool front_is_gone() const;
    pid_t front_group() const { return front_group_; }
    /// Exits without running destructors; threads and the PMIx server may be in no state for them.
    [[noreturn]] void finish(int code);

private:
    os::UniqueFd socket_;
    pid_t front_group_;
};

struct FrontPlan {
    std::function<void(Lifeline&)> child;  ///< ends with Lifeline::finish()
    /// Runs in the front once the child is forked. It may send one message.
    std::function<void(const std::function<void(const std::string&)>& send)> meanwhile;
    std::function<void()> clean_up;  ///< if the child did not finish
    bool suspends = true;            ///< SIGTSTP stops the front itself too, as a shell expects
    /// How long the children of a killed child get to act on their parent-death signal.
    std::chrono::milliseconds term_first{0};
};

/// Returns the code to exit with.
int run_front(const FrontPlan& plan);

}  // namespace rankrun::launcher
