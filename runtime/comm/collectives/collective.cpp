#include "collectives/collective.hpp"

#include <fmt/core.h>

namespace rankrun::comm {

Bytes Collective::scratch(std::size_t bytes) {
    if (scratch_.size() < bytes) scratch_ = std::vector<std::byte>(bytes);
    return {scratch_.data(), bytes};
}

void Collective::finish(Transfer& transfer, std::size_t bytes) {
    const Status status = transfer.wait(deadline_);
    if (status.bytes != bytes) reject_size(status, bytes);
}

void Collective::reject_size(const Status& status, std::size_t expected) const {
    throw Error(
        fmt::format("{} sent {} bytes in {}, where rank {} expects {}; all ranks must make the same "
                    "calls with the same sizes",
                    roster().name(status.peer), status.bytes, deadline_.activity(), rank(), expected));
}

void Collective::send(int to, ConstBytes data) {
    Transfer transfer(session_);
    begin_send(transfer, to, data);
    finish(transfer, data.size());
}

void Collective::receive(int from, Bytes data) {
    Transfer transfer(session_);
    begin_receive(transfer, from, data);
    finish(transfer, data.size());
}

void Collective::exchange(int to, ConstBytes out, int from, Bytes in) {
    // Post the send first. The peer is waiting for it, and nothing can arrive before the worker is next
    // progressed anyway.
    const PostedSend posted = post_send(session_, Traffic::collective, to, tag_, out);
    if (posted.is_complete()) return receive(from, in);
    Transfer sending(session_);
    sending.adopt(posted);
    receive(from, in);
    finish(sending, out.size());
}

// A dissemination barrier: after the round at distance d, a rank has heard, directly or indirectly, from the
// 2d - 1 ranks before it.
void barrier(Collective& call) {
    const int size = call.size();
    for (int distance = 1; distance < size; distance *= 2) {
        call.exchange((call.rank() + distance) % size, {}, (call.rank() - distance + size) % size, {});
    }
}

}  // namespace rankrun::comm
