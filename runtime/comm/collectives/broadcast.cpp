// The broadcast algorithms: a binomial tree for short data, and for long data a pipeline along the ring,
// which sends the data over each link once.

#include <algorithm>

#include "collectives/collective.hpp"

namespace rankrun::comm {
namespace {

constexpr std::size_t kPipelinePiece = std::size_t{128} << 10;

void broadcast_down_tree(Collective& call, int root, Bytes data) {
    const int size = call.size();
    const int place = (call.rank() - root + size) % size;
    int bit = 1;
    while (bit < size && (place & bit) == 0) bit *= 2;
    if (place != 0) call.receive((place - bit + root) % size, data);
    for (bit /= 2; bit > 0; bit /= 2) {
        if (place + bit < size) call.send((place + bit + root) % size, data);
    }
}

void broadcast_along_ring(Collective& call, int root, Bytes data) {
    const int previous = call.roster().along_ring(-1);
    const int next = call.roster().along_ring(1);
    Transfer forwarding(call.session());
    Bytes forwarded;
    for (Bytes rest = data; !rest.empty();) {
        const Bytes piece = rest.first(std::min(rest.size(), kPipelinePiece));
        rest = rest.subspan(piece.size());
        if (call.rank() != root) call.receive(previous, piece);
        if (next == root) continue;
        call.finish(forwarding, forwarded.size());
        call.begin_send(forwarding, next, piece);
        forwarded = piece;
    }
    call.finish(forwarding, forwarded.size());
}

}  // namespace

void broadcast(Collective& call, int root, Bytes data) {
    // Filling the pipeline takes one step per rank, so it pays off only with at least half as many pieces as
    // ranks.
    const bool is_long = data.size() / kPipelinePiece >= static_cast<std::size_t>(call.size() + 1) / 2;
    if (is_long && call.size() > 2) {
        broadcast_along_ring(call, root, data);
    } else {
        broadcast_down_tree(call, root, data);
    }
}

}  // namespace rankrun::comm
