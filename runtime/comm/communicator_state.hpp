// The private state of a Communicator. The Communicator's methods are in communicator.cpp, messages.cpp,
// collectives/calls.cpp, registered_memory.cpp and recovery.cpp.
#pragma once

#include <exception>
#include <vector>

#include "cuda/gpu.hpp"
#include "membership.hpp"
#include "rankrun/communicator.hpp"

namespace rankrun {

namespace comm {

/// The number of forks between this process and its first ancestor that created a communicator.
extern unsigned fork_depth;

}  // namespace comm

struct Communicator::State {
    State(const Options& options, std::unique_ptr<comm::LauncherChannel> launcher);

    comm::Deadline deadline(const TimeLimit& limit, const char* activity) const {
        return {limit.value_or(timeout), activity};
    }
    /// Returns the session, or throws if it is no longer usable.
    comm::Session& live_session() const {
        session->check();
        return *session;
    }

    /// Returns true in a child that was forked after the communicator was created. There, the sockets and
    /// shared memory still belong to the parent, and the threads do not exist.
    bool is_inherited() const { return made_at_depth != comm::fork_depth; }

    unsigned made_at_depth = comm::fork_depth;
    std::chrono::milliseconds timeout;
    std::chrono::milliseconds close_timeout;
    int exceptions_at_start = std::uncaught_exceptions();
    /// May be null. Declared before `membership`, because UCX looks for a CUDA context when it starts.
    std::shared_ptr<comm::Gpu> gpu;
    std::vector<std::byte> scratch;
    comm::Membership membership;
    std::unique_ptr<comm::Session> session;
    std::vector<Callback> before_recovery;
    std::vector<Callback> after_recovery;
    bool recovering = false;
    bool left_epoch = false;  ///< the before_recovery callbacks have run for this session
};

inline Communicator::State& Communicator::state() const {
    if (!state_) [[unlikely]] {
        throw Error("the communicator is closed");
    }
    if (state_->is_inherited()) [[unlikely]] {
        throw Error("the communicator belongs to the process that forked this one");
    }
    return *state_;
}

}  // namespace rankrun
