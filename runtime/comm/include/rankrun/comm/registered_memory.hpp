// One-sided access (put and get) to memory that the ranks have registered.
#pragma once

#include <cstddef>
#include <memory>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

/// The result of Communicator::register_memory(), valid until the end of the epoch. It does not own the
/// memory. Destroy it only when the peers have finished accessing this rank's memory, for example after a
/// barrier.
///
/// Without RDMA hardware, a put or get completes only while the target rank is inside a communicator call,
/// such as progress().
class RegisteredMemory {
public:
    class State;
    explicit RegisteredMemory(std::unique_ptr<State> state);
    RegisteredMemory(RegisteredMemory&&) noexcept;
    RegisteredMemory& operator=(RegisteredMemory&&) noexcept;
    ~RegisteredMemory();

    /// Returns how many bytes `peer` registered.
    std::size_t size(int peer) const;
    /// Writes `data` at byte `offset` of the peer's memory, and returns when `data` may be reused. The bytes
    /// are only certain to have arrived after flush().
    void put(int peer, std::size_t offset, ConstBuffer data, TimeLimit limit = {});
    void get(int peer, std::size_t offset, Buffer data, TimeLimit limit = {});
    void flush(TimeLimit limit = {});

private:
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
