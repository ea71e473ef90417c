// A user's program, which needs something from each of the libraries.

#include <rankrun/communicator.hpp>
#include <rankrun/placement.hpp>

#include <cstdio>

int main(int argc, char** argv) {
    if (argc > 1) rankrun::placement::bind_to_gpu(argv[1]);
    auto comm = rankrun::Communicator::connect();
    const int sum = comm.allreduce(comm.rank() + 1, rankrun::Reduce::sum);
    if (comm.rank() == 0) std::printf("%d ranks, sum %d\n", comm.size(), sum);
}
