/* An MPI program that knows nothing of rankrun. Rank 0 prints the sum of everyone's rank + 1.
 *
 *   mpi_job abort          the last rank calls MPI_Abort(42)
 *   mpi_job desert         the last rank exits 0 without finalizing
 *   mpi_job crash-once     the last rank dies in rankrun's first attempt
 *   mpi_job loop           repeats the allreduce for a fifth of a second
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
    const char* const mode = argc > 1 ? argv[1] : "";
    const char* const attempt = getenv("RANKRUN_ATTEMPT");
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == size - 1) {
        if (strcmp(mode, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 42);
        if (strcmp(mode, "desert") == 0) exit(0);
        if (strcmp(mode, "crash-once") == 0 && attempt != NULL && strcmp(attempt, "0") == 0) raise(SIGKILL);
    }

    const double until = MPI_Wtime() + (strcmp(mode, "loop") == 0 ? 0.2 : 0);
    int sums[2] = {0, 0};
    do {
        int mine[2] = {rank + 1, MPI_Wtime() < until};
        MPI_Allreduce(mine, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    } while (sums[1] == size);
    if (rank == 0) printf("size %d sum %d\n", size, sums[0]);
    MPI_Finalize();
    return sums[0] == size * (size + 1) / 2 ? 0 : 1;
}
