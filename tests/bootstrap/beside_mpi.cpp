// Uses the bootstrap library before, during and after MPI, which shares its connection to the PMIx server.

#include <mpi.h>

#include <cstdio>
#include <string_view>

#include "rankrun/bootstrap.hpp"

namespace {

int sum_of_ranks() {
    const auto job = rankrun::bootstrap::connect();
    const auto mine = static_cast<std::byte>(job->rank());
    int sum = 0;
    for (const auto& value : job->allgather({&mine, 1})) sum += static_cast<int>(value.at(0));
    return sum;
}

}  // namespace

int main(int argc, char** argv) {
    const bool mpi_first = argc > 1 && std::string_view(argv[1]) == "mpi-first";
    const int before = mpi_first ? 0 : sum_of_ranks();
    MPI_Init(&argc, &argv);
    const int during = sum_of_ranks();
    int rank = 0;
    int by_mpi = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    std::printf("%d %d %d %d\n", before, during, by_mpi, sum_of_ranks());
}
