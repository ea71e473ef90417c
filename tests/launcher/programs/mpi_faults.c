/* Allreduces in a loop until the file "stop" exists. With the arguments FAULT RANK, that rank goes wrong at
 * step 3. Sleeping stands in for a GPU's work, so that a few cores suffice.
 *
 * Faults: read, spin, thread, stop, mismatch, exit and slow. These are no faults: none; uneven, where the
 * rank computes for 3 s now and then; and saving, where it writes checkpoints for 8 s at a time.
 */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void* read_shard(void* unused) {
    int ends[2];
    char byte = 0;
    if (pipe(ends) != 0 || read(ends[0], &byte, 1) != 1) abort();
    return unused;
}

static void converge(double seconds) {
    for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {
        for (volatile int i = 0; i < 1000000; ++i) {
        }
    }
}

static void save(void) {
    static char block[1 << 20];
    const int file = open("/dev/null", O_WRONLY);
    for (int i = 0; i < 80 && write(file, block, sizeof block) > 0; ++i) usleep(100000);
    close(file);
}

static void go_wrong(const char* fault) {
    pthread_t prefetch;
    if (strcmp(fault, "read") == 0) read_shard(NULL);
    if (strcmp(fault, "spin") == 0) converge(1e9);
    if (strcmp(fault, "thread") == 0 && pthread_create(&prefetch, NULL, read_shard, NULL) == 0)
        pthread_join(prefetch, NULL);
    if (strcmp(fault, "stop") == 0) raise(SIGSTOP);
    if (strcmp(fault, "mismatch") == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(fault, "exit") == 0) exit(MPI_Finalize());
}

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char* const fault = argc > 2 && strtol(argv[2], NULL, 10) == rank ? argv[1] : "none";
    const double seconds = getenv("STEP_SECONDS") ? strtod(getenv("STEP_SECONDS"), NULL) : 0.2;
    for (int step = 0, ends = 0; !ends; ++step) {
        if (step == 3) {
            puts("at step 3");
            fflush(stdout);
            go_wrong(fault);
        }
        if (step % 20 == 5 && strcmp(fault, "uneven") == 0) converge(3);
        if (step % 20 == 5 && strcmp(fault, "saving") == 0) save();
        if (seconds > 0) usleep((useconds_t)(seconds * (strcmp(fault, "slow") == 0 ? 1.2e6 : 1e6)));
        const int wants_end = step % (seconds > 0 ? 1 : 1000) == 0 && access("stop", F_OK) == 0;
        MPI_Allreduce(&wants_end, &ends, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    puts("done");
    MPI_Finalize();
    return 0;
}
