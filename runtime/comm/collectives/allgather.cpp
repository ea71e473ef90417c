// The allgather algorithms: Bruck's for short blocks, which takes log2(size) steps, and a ring for long ones.

#include <algorithm>

#include "collectives/collective.hpp"

namespace rankrun::comm {
namespace {

// Gathers the blocks in the order rank, rank + 1, ..., doubling their number in each step. Then rotates them
// into rank order.
void allgather_by_doubling(Collective& call, ConstBytes mine, Bytes all) {
    const int size = call.size();
    const int rank = call.rank();
    const std::size_t block = mine.size();
    call.copy(all, mine);
    for (int held = 1; held < size; held *= 2) {
        const std::size_t bytes = std::min(held, size - held) * block;
        call.exchange((rank - held + size) % size, all.first(bytes), (rank + held) % size,
                      all.subspan(held * block, bytes));
    }
    std::rotate(all.begin(), all.end() - static_cast<std::ptrdiff_t>(rank * block), all.end());
}

void allgather_along_ring(Collective& call, ConstBytes mine, Bytes all) {
    const Roster& roster = call.roster();
    const auto block_of = [&](int steps) {
        return all.subspan(roster.along_ring(steps) * mine.size(), mine.size());
    };
    call.copy(block_of(0), mine);
    for (int step = 0; step < call.size() - 1; ++step) {
        call.exchange(roster.along_ring(1), block_of(-step), roster.along_ring(-1), block_of(-step - 1));
    }
}

}  // namespace

bool allgather_is_small(int ranks, std::size_t block) {
    return ranks > 3 && block <= 4096;
}

void allgather(Collective& call, ConstBytes mine, Bytes all) {
    if (allgather_is_small(call.size(), mine.size())) {
        allgather_by_doubling(call, mine, all);
    } else {
        allgather_along_ring(call, mine, all);
    }
}

}  // namespace rankrun::comm
