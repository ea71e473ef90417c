// Initializes NCCL with an id that rank 0 broadcasts, and uses it to sum a number on the GPUs.
#include <cuda_runtime.h>
#include <nccl.h>

#include <array>
#include <cstdio>
#include <span>

#include <rankrun/communicator.hpp>

static void check(ncclResult_t result) {
    if (result != ncclSuccess) throw rankrun::Error(ncclGetErrorString(result));
}

int main() try {
    auto comm = rankrun::Communicator::connect();  // makes this rank's GPU the current device
    std::array number = {comm.rank()};
    rankrun::DeviceMemory on_gpu(sizeof number);
    on_gpu.upload(number);

    ncclUniqueId id{};
    if (comm.rank() == 0) check(ncclGetUniqueId(&id));
    comm.broadcast(/*root=*/0, std::span(&id, 1));
    ncclComm_t nccl = nullptr;
    check(ncclCommInitRank(&nccl, comm.size(), id, comm.rank()));

    int* const data = on_gpu.span<int>().data();
    check(ncclAllReduce(data, data, 1, ncclInt, ncclSum, nccl, cudaStreamLegacy));
    on_gpu.download(number);  // waits for the legacy default stream
    std::printf("rank %d: the ranks sum to %d\n", comm.rank(), number[0]);
    check(ncclCommDestroy(nccl));
} catch (const rankrun::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
