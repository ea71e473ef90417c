// The alltoall algorithms: Bruck's for short blocks, which needs only log2(size) links, and otherwise a
// direct message to each rank.

#include <algorithm>
#include <array>
#include <optional>

#include "collectives/collective.hpp"

namespace rankrun::comm {
namespace {

// How many peers a rank exchanges with at once: enough to keep the links busy, without flooding any rank.
constexpr int kPeersAtOnce = 8;

// Bruck's algorithm. Slot d holds the block whose destination is d ranks after its source. That block makes
// one hop for each set bit of d.
void alltoall_by_hops(Collective& call, ConstBytes out, Bytes in, std::size_t block) {
    const int size = call.size();
    const int rank = call.rank();
    const Bytes scratch = call.scratch(3 * out.size());
    const Bytes slots = scratch.first(out.size());
    const Bytes leaving = scratch.subspan(out.size(), out.size());
    const Bytes arriving = scratch.last(out.size());
    const auto move = [block](Bytes to, int to_index, ConstBytes from, int from_index) {
        std::copy_n(from.data() + from_index * block, block, to.data() + to_index * block);
    };

    for (int slot = 0; slot < size; ++slot) move(slots, slot, out, (rank + slot) % size);
    for (int hop = 1; hop < size; hop *= 2) {
        int count = 0;
        for (int slot = hop; slot < size; ++slot) {
            if ((slot & hop) != 0) move(leaving, count++, slots, slot);
        }
        call.exchange((rank + hop) % size, leaving.first(count * block), (rank - hop + size) % size,
                      arriving.first(count * block));
        count = 0;
        for (int slot = hop; slot < size; ++slot) {
            if ((slot & hop) != 0) move(slots, slot, arriving, count++);
        }
    }
    for (int slot = 0; slot < size; ++slot) move(in, (rank - slot + size) % size, slots, slot);
}

void alltoall_directly(Collective& call, ConstBytes out, Bytes in, std::size_t block) {
    call.copy(in.subspan(call.rank() * block), out.subspan(call.rank() * block, block));
    for (int first = 1; first < call.size(); first += kPeersAtOnce) {
        std::array<std::optional<Transfer>, std::size_t{2} * kPeersAtOnce> transfers;
        auto* unused = transfers.data();
        for (int steps = first; steps < std::min(first + kPeersAtOnce, call.size()); ++steps) {
            const int from = call.roster().along_ring(-steps);
            const int to = call.roster().along_ring(steps);
            call.begin_receive((unused++)->emplace(call.session()), from, in.subspan(from * block, block));
            call.begin_send((unused++)->emplace(call.session()), to, out.subspan(to * block, block));
        }
        for (std::optional<Transfer>& transfer : transfers) {
            if (transfer) call.finish(*transfer, block);
        }
    }
}

}  // namespace

bool alltoall_is_small(int ranks, std::size_t block) {
    return ranks > 6 && block <= 256;
}

void alltoall(Collective& call, ConstBytes out, Bytes in) {
    const std::size_t block = out.size() / call.size();
    if (alltoall_is_small(call.size(), block)) {
        alltoall_by_hops(call, out, in, block);
    } else {
        alltoall_directly(call, out, in, block);
    }
}

}  // namespace rankrun::comm
