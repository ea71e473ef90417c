// The handle of a non-blocking send or receive, and the status of a completed one.
#pragma once

#include <cstddef>
#include <memory>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

inline constexpr int kAnySource = -1;
inline constexpr int kAnyTag = -1;

/// Describes a message that was sent or received.
struct Status {
    int peer = 0;
    int tag = 0;
    std::size_t bytes = 0;
};

/// A send or receive in progress. Its buffer must stay valid until the request has completed, failed, been
/// cancelled or been destroyed.
class Request {
public:
    struct State;
    explicit Request(std::unique_ptr<State> state);
    Request(Request&&) noexcept;
    Request& operator=(Request&&) noexcept;
    /// Cancels a pending receive. If the request cannot be cancelled, waits up to
    /// CommunicatorOptions::close_timeout for it, or not at all while an exception unwinds. If the request is
    /// still incomplete then, the communicator becomes unusable.
    ~Request();

    /// Makes progress without blocking, and returns whether the request is complete. Throws as wait() does.
    bool test();
    /// Waits for the request to complete. After a Timeout, the request is still in progress. Throws
    /// Interrupted if the request was cancelled.
    Status wait(TimeLimit limit = {});
    /// Tries to cancel the request, and returns whether it is cancelled. A send cannot be cancelled, and
    /// neither can a receive that has already matched a message.
    bool cancel();

private:
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
