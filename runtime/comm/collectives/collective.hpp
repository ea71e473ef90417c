// The context of one collective call, and the algorithms that run in it. All messages of a call share one tag
// and one deadline. The algorithms expect validated arguments, in memory that UCX can transfer.
#pragma once

#include <span>
#include <vector>

#include "collectives/reduction.hpp"
#include "cuda/gpu.hpp"
#include "transfer.hpp"

namespace rankrun::comm {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

class Collective {
public:
    Collective(Session& session, const Gpu* gpu, std::vector<std::byte>& scratch, Deadline deadline)
        : session_(session),
          gpu_(gpu),
          scratch_(scratch),
          deadline_(deadline),
          tag_(session.next_collective()) {}

    Session& session() const { return session_; }
    const Roster& roster() const { return session_.roster(); }
    int rank() const { return roster().rank; }
    int size() const { return roster().size(); }
    /// Returns temporary host memory, which is valid until the next call of scratch().
    Bytes scratch(std::size_t bytes);
    void copy(Bytes to, ConstBytes from) const { copy_bytes(gpu_, to.data(), from.data(), from.size()); }

    void begin_send(Transfer& transfer, int to, ConstBytes data) const {
        transfer.adopt(post_send(session_, Traffic::collective, to, tag_, data));
    }
    void begin_receive(Transfer& transfer, int from, Bytes data) const {
        transfer.receive(Traffic::collective, from, tag_, data);
    }
    /// Waits for the transfer, and throws unless its message had exactly `bytes` bytes.
    void finish(Transfer& transfer, std::size_t bytes);

    void send(int to, ConstBytes data);
    void receive(int from, Bytes data);
    void exchange(int to, ConstBytes out, int from, Bytes in);

private:
    [[noreturn]] void reject_size(const Status& status, std::size_t expected) const;

    Session& session_;
    const Gpu* gpu_;
    std::vector<std::byte>& scratch_;
    Deadline deadline_;
    int tag_;
};

void barrier(Collective& call);
void broadcast(Collective& call, int root, Bytes data);
void allgather(Collective& call, ConstBytes mine, Bytes all);
void alltoall(Collective& call, ConstBytes out, Bytes in);
/// Both buffers must be host memory.
void allreduce(Collective& call, ConstBytes values, Bytes results, std::size_t element, Reduction reduce);

/// These return whether the short-block algorithm is used. It rearranges blocks on the host, so the caller
/// stages device memory for it.
bool allgather_is_small(int ranks, std::size_t block);
bool alltoall_is_small(int ranks, std::size_t block);

}  // namespace rankrun::comm
