// What is behind a Communicator. Its methods are in communicator.cpp, messages.cpp, collectives/calls.cpp,
// registered_memory.cpp and recovery.cpp.
#pragma once

#include <exception>
#include <vector>

#include "cuda/gpu.hpp"
#include "membership.hpp"
#include "rankrun/communicator.hpp"

namespace rankrun {

namespace comm {

/// How many forks lie between this process and the first of its ancestors that made a communicator.
extern unsigned fork_depth;

}  // namespace comm

struct Communicator::State {
    State(const Options& options, std::unique_ptr<comm::LauncherChannel> launcher);

    comm::Deadline deadline(const TimeLimit& limit, const char* activity) const {
        return {limit.value_or(timeout), activity};
    }
    /// The session, if it is still usable.
    comm::Session& live_session() const {
        session->check();
        return *session;
    }

    /// In a forked child, its sockets and shared memory are still the parent's, and its threads are gone.
    bool is_inherited() const { return made_at_depth != comm::fork_depth; }

    unsigned made_at_depth = comm::fork_depth;
    std::chrono::milliseconds timeout;
    std::chrono::milliseconds close_timeout;
    int exceptions_at_start = std::uncaught_exceptions();
    std::shared_ptr<comm::Gpu> gpu;  // before UCX starts, which looks for a CUDA context; may be null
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
