// Device memory in messages; the collectives have it among their own trials.

#include <array>
#include <thread>

#include "case.hpp"

RANK_CASE(device_messages) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    for (const std::size_t count : {std::size_t{1}, std::size_t{1000}, kLongMessage / 4}) {
        std::vector<int> host(count, 10 + comm.rank());
        DeviceMemory out(count * sizeof(int));
        DeviceMemory in((count + 1) * sizeof(int));
        out.upload(host);
        host.assign(count + 1, -1);
        in.upload(host);

        Request receiving = comm.irecv(other, 0, in.span());
        comm.send(other, 0, out.span());
        while (!receiving.test()) std::this_thread::yield();
        in.download(host);
        EXPECT(host[0] == 10 + other && host[count - 1] == 10 + other && host[count] == -1);

        // From a thread that has no context of its own, and back again.
        std::thread([&] {
            Request sending = comm.isend(other, 0, in.span<int>().first(count));
            comm.recv(other, 0, out.span());
            sending.wait();
        }).join();
        out.download(std::span(host).first(count));
        EXPECT(host[count - 1] == 10 + comm.rank());
    }

    std::array<int, 2> table = {5, 6};
    DeviceMemory cell(sizeof(int));
    RegisteredMemory memory = comm.register_memory(table);
    memory.get(other, 0, cell.span());
    memory.put(other, sizeof(int), cell.span());
    memory.flush();
    comm.barrier();
    EXPECT(table[1] == 5);
    EXPECT_THROWS(InvalidArgument, cell.upload(table));
    EXPECT(mentions(EXPECT_THROWS(CudaError, comm.register_memory(cell.span())), "no CUDA support"));

    Request orphan = comm.irecv(other, 0, cell.span());
    comm.close();
}

RANK_CASE(no_device) {
    EXPECT_THROWS(CudaError, Communicator::connect({.device = 0}));
    auto comm = Communicator::connect();
    EXPECT(!comm.device());
    EXPECT(mentions(EXPECT_THROWS(CudaError, DeviceMemory(8)), "cannot use CUDA memory"));
    EXPECT(comm.allreduce(1, Reduce::sum) == comm.size());
}
