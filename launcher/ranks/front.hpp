// The front is the launcher's first process, the one that the shell or Slurm started. It forks a child to do
// the work, relays signals to that child, and exits with the child's code.
//
// Both processes are subreapers, and they are in different process groups. So if either is killed, even with
// its whole group, the other can still find the job's processes and cleans up.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// The child's connection to the front.
class Lifeline {
public:
    Lifeline(os::UniqueFd socket, pid_t front_group)
        : socket_(std::move(socket)), front_group_(front_group) {}

    /// Waits for the message that FrontPlan::meanwhile sends. Returns nothing if the front is gone.
    std::optional<std::string> receive();
    /// Apart from that one message, this descriptor becomes readable only when the front is gone.
    int fd() const { return socket_.get(); }
    bool front_is_gone() const;
    pid_t front_group() const { return front_group_; }
    /// Tells the front that the child has finished, and exits. It runs no destructors, because threads and
    /// the PMIx server may not be in a state that allows them.
    /// With a `signal`, the front dies of that instead of exiting.
    [[noreturn]] void finish(int code, int signal = 0);

private:
    os::UniqueFd socket_;
    pid_t front_group_;
};

struct FrontPlan {
    std::function<void(Lifeline&)> child;  ///< the child's work, which must end with Lifeline::finish()
    /// Runs in the front after the child has been forked. It may send the child one message.
    std::function<void(const std::function<void(const std::string&)>& send)> meanwhile;
    std::function<void()> clean_up;  ///< runs in the front if the child did not call finish()
    bool suspends = true;            ///< whether SIGTSTP also stops the front, as a shell expects
    /// If the child is killed, how long its own children get to act on their parent-death signal before the
    /// front kills them.
    std::chrono::milliseconds term_first{0};
};

/// Slurm kills a step's processes one after another. Call this before reporting the death of one as news.
void pause_in_case_of_kill();

/// Forks the child and waits for it. Returns the code that the front should exit with.
int run_front(const FrontPlan& plan);

}  // namespace rankrun::launcher
