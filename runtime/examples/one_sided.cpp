// Every rank writes the square of its rank into a table in rank 0's memory.
#include <array>
#include <cstdio>
#include <vector>

#include <rankrun/communicator.hpp>

int main() {
    auto comm = rankrun::Communicator::connect();
    std::vector<int> table(comm.rank() == 0 ? comm.size() : 0);
    auto memory = comm.register_memory(table);

    memory.put(/*peer=*/0, /*offset=*/comm.rank() * sizeof(int), std::array{comm.rank() * comm.rank()});
    memory.flush();
    comm.barrier();

    for (const int square : table) std::printf("%d\n", square);
}
