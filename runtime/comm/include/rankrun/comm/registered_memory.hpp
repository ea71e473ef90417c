// One-sided access to memory that every rank has opened to the others.
#pragma once

#include <cstddef>
#include <memory>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

/// From Communicator::register_memory(); good for that epoch. It does not own the memory. Destroy it only
/// when the peers are done with this rank's part, such as after a barrier.
/// Without RDMA hardware, a put or get completes only while its target is in a call of the communicator.
class RegisteredMemory {
public:
    class State;
    explicit RegisteredMemory(std::unique_ptr<State> state);
    RegisteredMemory(RegisteredMemory&&) noexcept;
    RegisteredMemory& operator=(RegisteredMemory&&) noexcept;
    ~RegisteredMemory();

    /// How many bytes `peer` registered.
    std::size_t size(int peer) const;
    /// Returns when `data` may be reused. The bytes are in the peer's memory after flush().
    void put(int peer, std::size_t offset, ConstBuffer data, TimeLimit limit = {});
    void get(int peer, std::size_t offset, Buffer data, TimeLimit limit = {});
    void flush(TimeLimit limit = {});

private:
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
