/* Open MPI's side of the allreduce benchmark: times the loop that `rankrun-bench allreduce` times.
 * Usage: mpi_allreduce BYTES ITERATIONS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double time_allreduces(const double* addends, double* sums, int count, long iterations) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < iterations; ++i)
        MPI_Allreduce(addends, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

int main(int argc, char** argv) {
    const int count = argc == 3 ? atoi(argv[1]) / (int)sizeof(double) : 0;
    const long iterations = argc == 3 ? atol(argv[2]) : 0;
    if (count < 1 || iterations < 1) {
        fprintf(stderr, "usage: mpi_allreduce BYTES ITERATIONS\n");
        return 125;
    }
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double* addends = calloc(count, sizeof(double));
    double* sums = calloc(count, sizeof(double));
    for (int i = 0; i < count; ++i) addends[i] = (rank + 1.0) * i;

    time_allreduces(addends, sums, count, iterations / 10 + 1);
    const double seconds = time_allreduces(addends, sums, count, iterations);
    int right = 1;
    for (int i = 0; i < count; ++i) right = right && sums[i] == size * (size + 1.0) / 2 * i;
    if (rank == 0) {
        printf("{\"test\":\"allreduce\",\"ranks\":%d,\"bytes\":%zu,\"usec\":%.4f,\"verified\":%s}\n", size,
               count * sizeof(double), seconds * 1e6 / iterations, right ? "true" : "false");
    }
    free(addends);
    free(sums);
    MPI_Finalize();
    return !right;
}
