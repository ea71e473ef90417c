// The allreduce algorithms. Short vectors use recursive doubling, which takes log2(size) steps. Long vectors
// use a ring, in which each rank sends about twice the vector's length, whatever the number of ranks. Both
// give every rank a bit-identical result.

#include <algorithm>
#include <bit>

#include "collectives/collective.hpp"
#include "collectives/reduction.hpp"

namespace rankrun::comm {
namespace {

// The ring is used once each rank's share of the vector has this many bytes, enough to justify a message.
constexpr std::size_t kSmallestRingShare = 8192;
// The ring processes a long vector in slices, so that a share is still in the CPU cache when it is forwarded.
constexpr std::size_t kLargestRingShare = std::size_t{256} << 10;

// Each rank beyond the largest power of two sends its values to a partner, and gets the result back from it.
void allreduce_by_doubling(Collective& call, ConstBytes values, Bytes results, Reduction reduce) {
    const int rank = call.rank();
    const int core = static_cast<int>(std::bit_floor(static_cast<unsigned>(call.size())));
    if (rank >= core) {
        call.send(rank - core, values);
        call.receive(rank - core, results);
        return;
    }
    const Bytes theirs = call.scratch(values.size());
    ConstBytes ours = values;
    // Both partners use the lower rank's values as the left operand, because min and max are not commutative
    // for NaNs and signed zeros.
    const auto fold_in = [&](int partner) {
        const bool ours_first = rank < partner;
        reduce(results.data(), ours_first ? ours.data() : theirs.data(),
               ours_first ? theirs.data() : ours.data(), results.size());
        ours = results;
    };
    const bool has_guest = rank + core < call.size();
    if (has_guest) {
        call.receive(rank + core, theirs);
        fold_in(rank + core);
    }
    for (int bit = 1; bit < core; bit *= 2) {
        call.exchange(rank ^ bit, ours, rank ^ bit, theirs);
        fold_in(rank ^ bit);
    }
    if (has_guest) call.send(rank + core, results);
}

// Each share travels around the ring twice: once to be reduced, and once to be distributed.
void allreduce_along_ring(Collective& call, ConstBytes values, Bytes results, std::size_t element,
                          Reduction reduce) {
    const Roster& roster = call.roster();
    const int size = call.size();
    const int next = roster.along_ring(1);
    const int previous = roster.along_ring(-1);
    const std::size_t count = values.size() / element;
    const auto share = [&](auto vector, int behind) {
        const std::size_t index = (roster.ring_index - behind + size) % size;
        const std::size_t begin = count * index / size * element;
        return vector.subspan(begin, count * (index + 1) / size * element - begin);
    };

    const Bytes scratch = call.scratch((count / size + 1) * element);
    for (int step = 0; step < size - 1; ++step) {
        const Bytes reduced = share(results, step + 1);
        const Bytes arrived = scratch.first(reduced.size());
        call.exchange(next, share(step == 0 ? values : ConstBytes(results), step), previous, arrived);
        reduce(reduced.data(), arrived.data(), share(values, step + 1).data(), reduced.size());
    }
    for (int step = 0; step < size - 1; ++step) {
        call.exchange(next, share(results, step - 1), previous, share(results, step));
    }
}

}  // namespace

void allreduce(Collective& call, ConstBytes values, Bytes results, std::size_t element, Reduction reduce) {
    const std::size_t size = call.size();
    if (size == 1) return call.copy(results, values);
    if (values.size() < size * kSmallestRingShare)
        return allreduce_by_doubling(call, values, results, reduce);
    for (std::size_t at = 0; at < values.size(); at += size * kLargestRingShare) {
        const std::size_t bytes = std::min(size * kLargestRingShare, values.size() - at);
        allreduce_along_ring(call, values.subspan(at, bytes), results.subspan(at, bytes), element, reduce);
    }
}

}  // namespace rankrun::comm
