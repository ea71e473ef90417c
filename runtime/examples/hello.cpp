// Passes a message to the next rank, and sums a number over all ranks.
#include <array>
#include <cstdio>

#include <rankrun/communicator.hpp>

int main() {
    auto comm = rankrun::Communicator::connect();
    const int next = (comm.rank() + 1) % comm.size();

    const std::array out = {comm.rank()};
    std::array in = {0};
    auto receiving = comm.irecv(rankrun::kAnySource, /*tag=*/7, in);
    comm.send(next, /*tag=*/7, out);
    receiving.wait();

    const int sum = comm.allreduce(comm.rank(), rankrun::Reduce::sum);
    std::printf("rank %d of %d heard from %d; the ranks sum to %d\n", comm.rank(), comm.size(), in[0], sum);
}
