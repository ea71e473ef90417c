/* An MPI program that knows nothing of rankrun. Rank 0 prints the sum of everyone's rank + 1.
 *
 *   mpi_job abort          the last rank calls MPI_Abort(42)
 *   mpi_job desert         the last rank exits 0 without finalizing
 *   mpi_job crash-once     the last rank dies in rankrun's first attempt
 *   mpi_job shared         rank 0 also prints how many ranks wrote into a window in its node's shared memory
 *   mpi_job time           each rank also prints the time at which it left MPI_Init
 *   mpi_job loop           repeats the allreduce for a fifth of a second
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int count_in_shared_memory(void) {
    MPI_Comm node;
    MPI_Win window;
    MPI_Aint bytes = 0;
    int rank = 0, size = 0, unit = 0, count = 0;
    int* marks = NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    MPI_Win_allocate_shared(rank == 0 ? size * (MPI_Aint)sizeof(int) : 0, sizeof(int), MPI_INFO_NULL, node,
                            &marks, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &marks);
    marks[rank] = 1;
    MPI_Win_fence(0, window);
    for (int i = 0; i < size; ++i) count += marks[i];
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
    return count;
}

int main(int argc, char** argv) {
    const char* const mode = argc > 1 ? argv[1] : "";
    const char* const attempt = getenv("RANKRUN_ATTEMPT");
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    if (strcmp(mode, "time") == 0) printf("init %ld.%09ld\n", (long)now.tv_sec, now.tv_nsec);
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
    if (strcmp(mode, "shared") == 0) {
        const int sharing = count_in_shared_memory();
        if (rank == 0) printf("%d share memory\n", sharing);
    }
    MPI_Finalize();
    return sums[0] == size * (size + 1) / 2 ? 0 : 1;
}
