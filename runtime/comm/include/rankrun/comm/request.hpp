// A send or receive that is under way.
#pragma once

#include <cstddef>
#include <memory>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

inline constexpr int kAnySource = -1;
inline constexpr int kAnyTag = -1;

/// A message that was sent or received.
struct Status {
    int peer = 0;
    int tag = 0;
    std::size_t bytes = 0;
};

/// Its buffer must stay valid until it has completed, failed, or been cancelled or destroyed.
class Request {
public:
    struct State;
    explicit Request(std::unique_ptr<State> state);
    Request(Request&&) noexcept;
    Request& operator=(Request&&) noexcept;
    /// Cancels a receive. What cannot be cancelled gets Options::close_timeout to complete, or no time
    /// while an exception unwinds; if it is still under way then, the communicator is unusable.
    ~Request();

    /// Moves messages along without waiting, and tells whether it is complete. Throws as wait() does.
    bool test();
    /// After a Timeout the request is still under way. A cancelled one throws Interrupted.
    Status wait(TimeLimit limit = {});
    /// True if the request is withdrawn. A send, or a receive that has met its message, cannot be.
    bool cancel();

private:
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
