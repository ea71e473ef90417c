/* Allreduces in a loop until the file "stop" exists, and checks every sum.
 *
 *   mpi_hang block RANK    that rank waits for ever instead of joining the third
 *   mpi_hang spin RANK     that rank computes for ever instead
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void load_shard(void) {
    int ends[2];
    char byte = 0;
    if (pipe(ends) != 0 || read(ends[0], &byte, 1) != 1) abort();
}

static void converge(void) {
    for (volatile double error = 1; error > 0;) error = error / 2 + 1;
}

static void step(const char* mode, int number, int mine[2], int sums[2]) {
    if (number == 2) {
        puts("at step 2");
        fflush(stdout);
        if (strcmp(mode, "block") == 0) load_shard();
        if (strcmp(mode, "spin") == 0) converge();
    }
    MPI_Allreduce(mine, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char* const mode = argc > 2 && strtol(argv[2], NULL, 10) == rank ? argv[1] : "";
    int sums[2] = {0, 0};
    for (int number = 0; sums[1] == 0; ++number) {
        int mine[2] = {rank + number % 100, access("stop", F_OK) == 0};
        step(mode, number, mine, sums);
        if (sums[0] != size * (size - 1) / 2 + size * (number % 100)) return 1;
    }
    if (rank == 0) puts("all sums were right");
    MPI_Finalize();
    return 0;
}
